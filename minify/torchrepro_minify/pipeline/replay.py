"""Examines captured graphs that nobody has examined yet, each as a small script of its own."""

import tempfile
from dataclasses import replace
from pathlib import Path

from torchrepro_minify import intake
from torchrepro_minify.candidates.graph.bench import Bench
from torchrepro_minify.candidates.graph.edits import pruned
from torchrepro_minify.candidates.graph.program import program_from
from torchrepro_minify.contract.options import JobOptions
from torchrepro_minify.contract.spec import UnpackLimits
from torchrepro_minify.pipeline import shortfall
from torchrepro_minify.pipeline.diagnose.verdict import diagnose
from torchrepro_minify.runtime.interpreter import Interpreter
from torchrepro_minify.runtime.observer import Observer
from torchrepro_minify.search.loop import OutOfTimeError
from torchrepro_minify.search.prober import Prober
from torchrepro_minify.symptoms.finding import Finding
from torchrepro_minify.wire.graphs import StoredGraph


def _script(graph: StoredGraph, stored: Finding, interpreter: Interpreter) -> str:
    bench = Bench(Prober(interpreter, stored.frontend.control), stored.frontend.graph_sketch)
    program = pruned(program_from(graph.faithful or graph, stored.setup))
    if (
        stored.differentiated
        and bench.prober.eager(text := bench.sketch(replace(program, backward="sum")).plain()).passed
    ):
        return text
    return bench.sketch(program).plain()


def replayed(graph: StoredGraph, stored: Finding, options: JobOptions, interpreter: Interpreter) -> Finding:
    folder = Path(tempfile.mkdtemp(dir=interpreter.work, prefix="replay-"))
    text = f"{interpreter.prelude}\n{_script(graph, stored, interpreter)}".lstrip()
    (script := folder / "graph.py").write_text(f"import torch\n{text}", encoding="utf-8")
    options = options.model_copy(update={"entry": None, "args": "", "log": ""})
    return diagnose(Observer(intake.prepare(script, options, folder, UnpackLimits()), options, interpreter))


def examined(stored: Finding, options: JobOptions, interpreter: Interpreter) -> Finding:
    """The first fault that a graph shows. Without one, the graphs that there was no time for stay in the finding."""
    progress, waiting, doubts = interpreter.progress, list(stored.graphs), 0
    progress.begin("observe")
    while waiting:
        progress.log(f"Examining captured graph {len(stored.graphs) - len(waiting) + 1} of {len(stored.graphs)}.")
        try:
            found = replayed(waiting[0], stored, options, interpreter)
        except OutOfTimeError:
            break
        if found.failure:
            own = {name: getattr(stored.report, name) for name in ("location", "notes", "original", "environment")}
            report = found.report.model_copy(update=own | {"graph_breaks": []})
            # The captured graph knows the user's lines. A fault of one op by itself may show only in what found it.
            return replace(stored, report=report, failure=found.failure, graphs=[waiting[0], *found.graphs])
        if found.graphs or progress.stop.is_set():
            break
        doubts += found.report.verdict != "healthy"
        del waiting[0]
    needed = None
    if waiting and progress.stop.is_set():
        summary = "The job was stopped before the captured graphs were examined."
    elif waiting:
        needed = shortfall.to_replay(progress, len(stored.graphs) - len(waiting), len(waiting))
        summary = f"The budget ended before the captured graphs were examined. {shortfall.advice(needed)}"
    elif doubts or not stored.graphs:
        summary = (
            f"The capture holds no graph that shows a fault here, and not all could be checked. {stored.report.summary}"
        )
    else:
        summary = (
            f"The captured graphs agree with eager on torch {interpreter.facts.torch} here. That says nothing of the "
            f"rest of the script. {stored.report.summary}"
        )
    return replace(stored, graphs=waiting).saying(verdict="inconclusive", summary=summary, shortfall=needed)
