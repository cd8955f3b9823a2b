"""What a maintainer would ask next. It runs after the repro is published, for as long as the budget lasts."""

import contextlib
from collections.abc import Callable
from typing import Any

from torchrepro_minify.contract.report import Report
from torchrepro_minify.explain import ablation, dumps, runtimes, workarounds
from torchrepro_minify.explain.subject import Subject
from torchrepro_minify.reduce.search import OutOfTimeError

__all__ = ["Subject", "explain"]

_PARTS: tuple[Callable[[Subject], dict[str, Any]], ...] = (
    dumps.collect_versions,
    ablation.ablate,
    workarounds.find_workarounds,
    runtimes.try_other_runtimes,
    ablation.bisect,
    dumps.collect_dumps,
)


def explain(subject: Subject) -> Report:
    """Each part returns the fields of the report that it fills."""
    fields: dict[str, Any] = {"notes": [*subject.report.notes, "The explanation was cut short, and lacks some parts."]}
    with contextlib.suppress(OutOfTimeError):
        for part in _PARTS:
            fields |= part(subject)
        fields |= {"explained": True, "notes": subject.report.notes}
    return subject.report.model_copy(update=fields)
