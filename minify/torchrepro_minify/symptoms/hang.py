"""Eager gets on; compiling or the compiled code does not."""

from collections import Counter
from dataclasses import replace

from torchrepro_minify.contract.report import Hang, Report, Stage
from torchrepro_minify.diagnose.finding import Failure, Finding, Setup, calls_up_to, captures_of
from torchrepro_minify.diagnose.identity import torch_file, torch_frames
from torchrepro_minify.runtime.places import innermost, lines_of
from torchrepro_minify.diagnose.symptoms.crash import got_past
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.runtime.run import Process, Run

_REPRO_SECONDS = 15
_EAGER_SHARE = 0.2
"""A call that takes more of the patience than this in eager is merely long."""
_CRAWL_SECONDS, _CRAWL_SECONDS_PER_OP = 60, 0.5
"""CPU time of the process itself. The C++ compiler is left out, since it is slow for any graph."""
_NOT_A_PHASE = ("wrapper", "inner", "__call__", "<lambda>", "<listcomp>", "<genexpr>", "wrapped")


def stuck_in(process: Process) -> tuple[str, ...]:
    """torch's functions that every sample of the stack passes through, outermost first."""
    samples = [torch_frames(stack) for stack in process.stacks()]
    shared: list[str] = []
    for frames in zip(*samples, strict=False):
        if len(set(frames)) > 1:
            break
        shared.append(frames[0])
    return tuple(name for name in dict.fromkeys(shared) if name.rpartition(":")[2] not in _NOT_A_PHASE)


def is_same_place(left: tuple[str, ...], right: tuple[str, ...]) -> bool:
    """A longer run stays deeper in one branch of the same work, so one path may go on where the other ends."""
    return not left or not right or left[-1] in right or right[-1] in left or len(set(left) - set(right)) <= 2


def _stage(process: Process, place: tuple[str, ...]) -> Stage | None:
    if process.position.graph < 0:
        return "dynamo"
    if not place or process.position.phase == "run":
        return None
    in_inductor = any(name.startswith("_inductor/") and "compile_fx.py" not in name for name in place)
    return "inductor" if in_inductor else None


def _shown(stack: list[tuple[str, int, str]]) -> list[str]:
    """Each frame once, with a count where it recurs."""
    frames = Counter(f"torch/{torch_file(file)}:{line} in {name}" for file, line, name in stack if torch_file(file))
    return [frame + (f" ({count} times)" if count > 1 else "") for frame, count in frames.items()][-40:]


def examine(runs: Runs) -> Finding | None:
    return _stuck(runs, runs.compiled, runs.options.patience)


def crawling(runs: Runs) -> Finding | None:
    """A compilation that ends, but out of all proportion to its graph. On a slower machine it would be a plain hang."""
    process = runs.compiled.lead
    compilations = process.all("frame") + [record for record in process.all("backward") if record["warming"]]
    seconds = max((record["own_seconds"] for record in compilations), default=0)
    ops = sum(graph["ops"] for graph in process.graphs)
    least = max(_CRAWL_SECONDS, runs.options.patience / 4, _CRAWL_SECONDS_PER_OP * ops)
    if seconds < least or "autotune" in runs.observer.source_text:
        return None
    patience = min(_CRAWL_SECONDS, round(seconds / 2, 1))
    runs.observer.progress.log("Running it again, to see where compilation spends its time.")
    if (finding := _stuck(runs, runs.run_compiled(patience), patience)) is None:
        return None
    summary = f"{finding.report.summary} It does end, after {seconds:.0f} s for {ops} ops."
    return replace(finding, report=finding.report.model_copy(update={"summary": summary}))


def _stuck(runs: Runs, compiled: Run, patience: float) -> Finding | None:
    if compiled.ending != "hang":
        return None
    process = compiled.lead
    position, eager = process.position, runs.eager.named(process.name)
    eager_seconds = sum(r["seconds"] for r in eager.all("call") + eager.all("backward") if r["call"] == position.call)
    if not got_past(eager, position.call, position.phase == "backward") or eager_seconds > _EAGER_SHARE * patience:
        return None
    place, stack = stuck_in(process), (process.stacks() or [[]])[-1]
    compiling = position.phase == "compile" or any("compile_fx" in name for name in place)
    name = place[-1].replace(":", " in ") if compiling and place else "the compiled code"
    what = f"Compilation is still in torch/{name}" if compiling and place else "The compiled code has not returned"
    hang = Hang(kind="compilation" if compiling else "execution", stuck_in=name, stack=_shown(stack))
    summary = f"{what} after {patience:g} s, while the same call takes {eager_seconds:.2g} s in eager."
    limit = min(_REPRO_SECONDS, patience / 2)
    return Finding(
        Report(verdict="hang", blame="torch", summary=summary, location=innermost(runs.project, stack), hang=hang),
        Failure("hang", _stage(process, place), None, None, position.phase == "backward", stuck_in=place, limit=limit),
        position.call,
        Setup.at(process, position.call),
        captures_of(process, position.graph),
        (position.graph, position.run) if position.run else None,
        lines_of(stack),
        calls_up_to(process, position.call),
    )
