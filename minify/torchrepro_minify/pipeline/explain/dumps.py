"""The files that maintainers ask for: versions, torch's own dump of the graph, the trace log and generated code."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torchrepro_minify.pipeline.routes.minifier import AFTER, LAUNCHER, LEVEL, dumping_plan, dumps_in, settings_for
from torchrepro_minify.pipeline.routes.shedding import Kept
from torchrepro_minify.pipeline.routes.torch_dumps import of_the_repro
from torchrepro_minify.pipeline.subject import Subject
from torchrepro_minify.runtime.run import read_tail
from torchrepro_minify.wire.plan import Plan
from torchrepro_minify.wire.records import Versions

_MAX_TRACE_BYTES = 20 * 2**20


def collect_versions(subject: Subject) -> dict[str, Any]:
    if found := subject.run(Plan(task="versions")).first(Versions):
        subject.case.artifacts["versions.txt"] = found.text
    return {}


def _trace(subject: Subject, folder: Path) -> None:
    cache, logs = folder / "cache", folder / "trace"
    env = {"TORCH_TRACE": str(logs), "TORCHINDUCTOR_CACHE_DIR": str(cache)}
    # A repro that sets variables must do so before torch is imported, and then TORCH_TRACE is read as usual.
    subject.run(Plan(task="script" if subject.outcome.draft.variables else "trace", env=env))
    traces = [path for path in logs.glob("*.log") if path.stat().st_size <= _MAX_TRACE_BYTES]
    generated = [text for path in dumps_in(cache) if "def call(" in (text := read_tail(path))]
    subject.case.artifacts["torch_trace.log"] = "".join(path.read_text(errors="replace") for path in traces)
    subject.case.artifacts["output_code.py"] = "\n\n".join(generated)


def _dumps(subject: Subject, fitting: dict[str, str], folder: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """One from each place at which torch can dump, with the variables that make it."""
    for after in dict.fromkeys([fitting[AFTER], "dynamo"]):
        # Level 3 dumps unconditionally, for a fault that torch's own test at the fitting level does not notice.
        for level in dict.fromkeys([fitting[LEVEL], "3"]):
            settings = {AFTER: after, LEVEL: level}
            subject.run(Plan(prelude=dumping_plan(settings, folder / after)))
            if launchers := [path for path in dumps_in(folder / after) if path.name == LAUNCHER]:
                yield launchers[-1].read_text(), settings
                break


def collect_dumps(subject: Subject) -> dict[str, Any]:
    """A repro that holds the user's data gets none of these, since they would quote it."""
    case, draft, folder = subject.case, subject.outcome.draft, subject.case.interpreter.work / "explain"
    if draft.kept == Kept.DATA:
        return {}
    subject.say("Collecting the trace log, the generated code and torch's own dump.")
    _trace(subject, folder)
    has_a_dump = subject.report.stage in ("aot_autograd", "inductor")
    if not has_a_dump or (fitting := settings_for(subject.failure, subject.frontend)) is None:
        return {}
    for dump, settings in _dumps(subject, fitting, folder):
        if text := of_the_repro(dump, subject.failure, lambda text: subject.run(Plan(), text=text), draft.variables):
            case.artifacts["torch_dump_of_repro.py"] = text
            return {"torch_settings": subject.report.torch_settings or settings}
    return {}
