"""Compiled needs at least twice eager's memory and 1 GiB more, or only it exceeds the limit."""

from torchrepro_minify.contract.report import Memory, Report
from torchrepro_minify.diagnose.finding import Failure, Finding, Setup, calls_up_to, captures_of
from torchrepro_minify.runtime.places import innermost
from torchrepro_minify.diagnose.symptoms.crash import got_past
from torchrepro_minify.runtime.runs import Runs

GIB = 2**30
RATIO = 2


def is_excessive(eager: float, compiled: float) -> bool:
    return compiled >= RATIO * eager and compiled >= eager + GIB


def examine(runs: Runs) -> Finding | None:
    compiled, limit = runs.compiled, runs.observer.interpreter.memory
    process = compiled.lead
    was_stopped = compiled.ending == "memory"
    peak = limit if was_stopped and limit else process.peak_memory
    if peak < GIB and not was_stopped:
        return None
    eager = runs.eager.named(process.name)
    worst = max(process.all("memory"), key=lambda record: record["growth"], default={"graph": -1, "call": 0})
    graph, call = (process.position.graph, process.position.call) if was_stopped else (worst["graph"], worst["call"])
    if runs.eager.ending == "memory" or not call or not got_past(eager, call, False):
        return None
    if not was_stopped and not is_excessive(eager.peak_memory, peak):
        return None
    amount = f"more than the limit of {peak / GIB:.1f} GiB" if was_stopped else f"{peak / GIB:.1f} GiB"
    report = Report(
        verdict="memory",
        blame="torch",
        summary=f"The compiled script needs {amount} of memory, against {eager.peak_memory / GIB:.1f} GiB in eager.",
        location=innermost(runs.project, (process.first("function") or {}).get("caller", [])),
        memory=Memory(eager_bytes=eager.peak_memory, compiled_bytes=peak),
    )
    backward = any(record["graph"] == graph for record in process.all("differentiated"))
    failure = Failure("memory", backward=backward, limit=RATIO)
    return Finding(
        report, failure, call, Setup.at(process, call), captures_of(process, graph), calls=calls_up_to(process, call)
    )
