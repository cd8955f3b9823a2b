"""The cure, and what a maintainer would ask next. It runs after the repro is published, while the budget lasts."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from itertools import chain
from typing import Any

from torchrepro_minify.contract.report import Report
from torchrepro_minify.pipeline.explain import ablation, dumps, obstacles, runtimes
from torchrepro_minify.pipeline.subject import Part, Subject
from torchrepro_minify.search.loop import OutOfTimeError

_ON_THE_REPRO: tuple[Part, ...] = (
    dumps.collect_versions,
    ablation.ablate,
    runtimes.try_other_runtimes,
    ablation.bisect,
    dumps.collect_dumps,
)
"""These set none of the cure's fields, so the two lanes can go side by side."""


def _has_the_machine_to_itself(subject: Subject) -> bool:
    """A run that is timed or weighed, or that uses a GPU, must."""
    is_alone = subject.failure.is_costly or subject.failure.is_measured or subject.case.interpreter.facts.cuda
    return is_alone or len(os.sched_getaffinity(0)) < 2


def carry_out(subject: Subject, lanes: Iterable[Iterable[Part]]) -> Iterator[Report]:
    """The report after each part that changes it, so that a job that is ended keeps what it has."""
    report, is_whole = subject.report, True
    running: dict[Future[dict[str, Any]], Iterator[Part]] = {}
    with ThreadPoolExecutor() as pool:

        def go_on(lane: Iterator[Part]) -> None:
            if part := next(lane, None):
                running[pool.submit(part, replace(subject, report=report))] = lane

        for lane in lanes:
            go_on(iter(lane))
        while running:
            done = next(iter(wait(running, return_when=FIRST_COMPLETED).done))
            lane, fields = running.pop(done), {}
            try:
                report = report.model_copy(update=(fields := done.result()))
            except OutOfTimeError:
                is_whole = False
                continue
            except Exception as error:
                is_whole = False
                subject.case.interpreter.progress.slipped(error)
            go_on(lane)
            if fields or not running:
                yield report.model_copy(update={"explained": is_whole and not running})
    if not is_whole:
        yield report.model_copy(update={"notes": [*report.notes, "The explanation was cut short."]})


def explain(subject: Subject, cure: Iterable[Part], last: Iterable[Part], is_known: bool) -> Iterator[Report]:
    """`last` may take the rest of the budget. A service has the repro's explanation of a bug that `is_known`."""
    subject.case.interpreter.warm("inductor")
    script, repro = chain(cure, [obstacles.look_further]), () if is_known else _ON_THE_REPRO
    lanes = [chain(script, repro, last)] if _has_the_machine_to_itself(subject) else [chain(script, last), repro]
    for report in carry_out(subject, lanes):
        yield report.model_copy(update={"explained": False}) if is_known else report
