"""Chooses how a fault is cured, by what the job has: a script, a capture, or a capture and its project."""

import contextlib
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from torchrepro_minify.contract.spec import KnownBug
from torchrepro_minify.pipeline.cure.captures import cure_of_a_capture
from torchrepro_minify.pipeline.cure.treatment import Treatment
from torchrepro_minify.pipeline.diagnose import verdict
from torchrepro_minify.pipeline.publish import Publisher
from torchrepro_minify.pipeline.subject import Part, Subject
from torchrepro_minify.runtime.observer import Observer
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.symptoms.finding import Finding

_ANSWER_SECONDS = 20
"""A worker answers as soon as it has stored the repro. One that does not is taken to know nothing."""


def known_at(path: Path | None) -> KnownBug:
    deadline = time.monotonic() + _ANSWER_SECONDS
    while path and time.monotonic() < deadline:
        with contextlib.suppress(OSError, ValidationError):
            return KnownBug.model_validate_json(path.read_bytes())
        time.sleep(0.05)
    return KnownBug()


class Curing:
    """The parts of a job's cure. Each is known only once the one before it is done."""

    def __init__(self, subject: Subject, observer: Observer | None, publisher: Publisher, known: list[str]) -> None:
        self._subject, self._observer, self._publisher, self._known = subject, observer, publisher, known
        self._seen = subject.case.finding if subject.case.finding.runs else None
        self._treatment: Treatment | None = None

    def _look_at_the_project(self, observer: Observer, subject: Subject) -> dict[str, Any]:
        """The fault came in a capture, and may or may not come in the time that a job gives the script."""
        subject.limits(0)
        runs, finding = Runs(observer, patient=False), subject.case.finding
        found = verdict.examined(runs)
        if isinstance(found, Finding) and found.report.verdict == finding.report.verdict:
            self._seen = verdict.completed(runs, found)
        else:
            self._seen = replace(finding, runs=runs, call=0)
        return {}

    def parts(self) -> Iterator[Part]:
        observer = None if self._observer and self._observer.project.trace_summary else self._observer
        if observer and self._seen is None:
            yield partial(self._look_at_the_project, observer)
        seen = self._seen if observer else None
        if observer and seen and seen.call:
            self._treatment = Treatment(self._subject, seen, observer, self._publisher, self._known)
            yield from self._treatment.parts()
        else:
            yield partial(cure_of_a_capture, seen=seen, publisher=self._publisher, known=self._known)

    def later_parts(self) -> Iterable[Part]:
        yield from self._treatment.later_parts() if self._treatment else ()
