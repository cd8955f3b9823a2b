"""Changes that the user can paste. Each is screened on the repro, then tried on the original script."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torchrepro_minify.contract.report import Workaround
from torchrepro_minify.runtime.places import spoken
from torchrepro_minify.diagnose.symptoms.order import SYMPTOMS
from torchrepro_minify.pipeline.explain.edits import edits_at
from torchrepro_minify.pipeline.explain.remedy import Remedy
from torchrepro_minify.pipeline.explain.subject import Subject
from torchrepro_minify.runtime.observer import Observer
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.wire.plan import Plan

_INDUCTOR = "import torch._inductor.config\ntorch._inductor.config."
_MAX_TRIALS = 3
_SWITCHES = (
    ("inductor", f"{_INDUCTOR}pattern_matcher = False", "Turns off Inductor's pattern rewrites."),
    ("inductor", f"{_INDUCTOR}cpp.simdlen = 1", "Turns off vectorisation in C++ kernels."),
    ("inductor", f"{_INDUCTOR}max_fusion_size = 1", "Keeps Inductor from fusing kernels."),
    ("inductor", f"{_INDUCTOR}layout_optimization = False", "Keeps Inductor from changing memory layouts."),
    ("inductor", f"{_INDUCTOR}fallback_random = True", "Leaves random ops to eager."),
    (
        "inductor",
        f"{_INDUCTOR}realize_opcount_threshold = 4",
        "Stores intermediates sooner, in place of inlining them.",
    ),
    ("inductor", "torch._dynamo.config.specialize_float = True", "Compiles anew for each value of a float argument."),
    ("dynamo", "torch._dynamo.config.allow_unspec_int_on_nn_module = True", "Treats a module's integers as dynamic."),
    ("dynamo", "torch._dynamo.config.capture_scalar_outputs = True", "Keeps `.item()` in the graph."),
)
_ARGUMENTS: tuple[tuple[str, Any, str], ...] = (
    ("dynamic", False, "Compiles for each shape."),
    ("dynamic", True, "Compiles once for all shapes."),
    ("fullgraph", False, "Lets the graph break."),
)


def _settings(subject: Subject) -> Iterator[Remedy]:
    stage = subject.report.stage
    remedies = [Remedy(line, why, prelude=line) for where, line, why in _SWITCHES if where == stage]
    remedies += [
        Remedy(f"torch.compile(..., {name}={value})", why, overrides={name: value}) for name, value, why in _ARGUMENTS
    ]
    for remedy in remedies:
        is_idle = "fullgraph" in remedy.overrides and "fullgraph" not in subject.outcome.text
        if not is_idle and subject.result(Plan(prelude=remedy.prelude, overrides=remedy.overrides)) == "passes":
            yield remedy


def _edits(subject: Subject, observer: Observer) -> Iterator[Remedy]:
    stacks = subject.outcome.draft.guilty or (tuple(subject.case.finding.stack),)
    project = observer.project
    own = [(Path(file), line) for stack in stacks for file, line in stack if Path(file) in project.sources]
    if own:
        path, line = own[-1]
        is_inner = len(max(stacks, key=len)) > 1
        yield from edits_at(path, line, lambda number: spoken(project.locate(path, number)), len(stacks) > 1, is_inner)


def _earlier_backend(subject: Subject) -> Iterator[Remedy]:
    if subject.report.stage == "inductor":
        change = 'torch.compile(..., backend="aot_eager")'
        yield Remedy(
            change, "Leaves Inductor out, and most of the speed-up with it.", overrides={"backend": "aot_eager"}
        )


@contextlib.contextmanager
def _applied(remedy: Remedy, observer: Observer) -> Iterator[None]:
    before = remedy.edit and remedy.edit[0].read_text(encoding="utf-8")
    logs, observer.logs = observer.logs, {}
    observer.changes = {"prelude": remedy.prelude, "overrides": remedy.overrides}
    try:
        if remedy.edit:
            remedy.edit[0].write_text(remedy.edit[1], encoding="utf-8")
        yield
    finally:
        observer.logs, observer.changes = logs, {}
        if remedy.edit and before is not None:
            remedy.edit[0].write_text(before, encoding="utf-8")


def _cures(remedy: Remedy, subject: Subject, observer: Observer) -> bool:
    """The script gets past the failing call, still compiles something, and the symptom is gone."""
    subject.limits(0)
    with _applied(remedy, observer):
        runs = Runs(observer, patient=False)
        run, call = runs.compiled, subject.case.finding.call
        got_on = run.passed or (run.ending == "settled" and runs.calls > call)
        if not got_on or run.first("error") or not run.lead.graphs or SYMPTOMS[subject.report.verdict](runs):
            return False
        was_compared = subject.report.verdict != "accuracy" or (
            runs.shadow.lead.position.call >= call and not runs.shadow.failed
        )
    subject.limits(0)  # A trial that the budget cut short proves nothing.
    return was_compared


def _first_cure(subject: Subject, remedies: Iterator[Remedy]) -> dict[str, Any]:
    observer = subject.case.observer
    for remedy in itertools.islice(remedies, _MAX_TRIALS):
        if observer:
            observer.progress.log(f"Trying a workaround on the script: {remedy.change.splitlines()[-1]}")
        # A capture has no script to try it on, so what cures its repro is listed as not verified.
        if observer is None or _cures(remedy, subject, observer):
            found = Workaround(change=remedy.change, verified=observer is not None, description=remedy.description)
            return {"workarounds": [*subject.report.workarounds, found]}
    return {}


def try_settings(subject: Subject) -> dict[str, Any]:
    return _first_cure(subject, _settings(subject))


def try_edits(subject: Subject) -> dict[str, Any]:
    if (observer := subject.case.observer) is None:
        return {}
    last_resort = () if subject.report.workarounds else _earlier_backend(subject)
    return _first_cure(subject, itertools.chain(_edits(subject, observer), last_resort))
