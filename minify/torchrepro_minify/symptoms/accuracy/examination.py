"""Compiled gives wrong outputs, gradients or state."""

import math

from torchrepro_minify.contract.report import Accuracy, Checked, Comparison, Report
from torchrepro_minify.diagnose.digests import Divergence, first_divergences, repeatable
from torchrepro_minify.diagnose.finding import Failure, Finding, Setup, calls_up_to
from torchrepro_minify.runtime.places import innermost
from torchrepro_minify.candidates.graph.derandomise import survives_without_randomness
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.runtime.run import Process, Record

_MAX_HISTORY = 300
_WHAT = {
    "value": "returns a wrong value",
    "dtype": "returns the wrong dtype",
    "shape": "returns the wrong shape",
    "gradient": "gives a wrong gradient",
    "mutation": "writes a wrong value in place",
    "state": "leaves the wrong Python state",
}


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


def checked(runs: Runs) -> Checked:
    """For each call, its comparison with the largest error over noise."""
    process = runs.shadow.lead
    worst: dict[int, Record] = {}
    for record in sorted(process.all("compared"), key=lambda record: record["error"] / (record["noise"] or 1e-300)):
        worst[record["call"]] = record
    history = [
        Comparison(call=c, error=_finite(r["error"]), noise=_finite(r["noise"]) or 0) for c, r in sorted(worst.items())
    ]
    return Checked(
        calls=process.position.call,
        compared=len(worst),
        graphs=len(process.graphs),
        cut_short=not (runs.shadow.ending == "exit" and runs.compiled.ending == "exit"),
        history=history[: _MAX_HISTORY - 1] + history[_MAX_HISTORY - 1 :][-1:],
    )


def _in_a_graph(runs: Runs, process: Process, record: Record) -> Finding:
    mismatch, call = record["mismatch"], record["call"]
    error, noise = _finite(mismatch["error"]), _finite(mismatch["noise"]) or 0
    beside = f", where rounding explains {noise:.1g}" if error is not None and noise else ""
    report = Report(
        verdict="accuracy",
        blame="torch",
        summary=f"In call {call}, the compiled code {_WHAT[mismatch['channel']]}: {mismatch['detail']}{beside}.",
        location=innermost(runs.project, (process.first("function") or {}).get("caller", [])),
        accuracy=Accuracy(call=call, channel=mismatch["channel"], detail=mismatch["detail"], error=error, noise=noise),
        checked=checked(runs),
    )
    captures = [
        r["program"] for r in process.all("capture") if r["graph"] == record["graph"] and r["time"] < record["time"]
    ]
    failure = Failure("accuracy", channel=mismatch["channel"], backward=mismatch["part"] == "gradient")
    calls = calls_up_to(process, call)
    setup = Setup.at(process, call)
    return Finding(report, failure, call, setup, captures[-1:], calls=calls, differentiated=record["differentiated"])


def _in_dynamo(runs: Runs, found: Divergence) -> Finding:
    process = runs.shadow.lead
    report = Report(
        verdict="accuracy",
        blame="torch",
        summary=f"In call {found.call}, the code that Dynamo rewrote {_WHAT[found.channel]}: {found.detail}.",
        location=innermost(runs.project, [found.site]),
        accuracy=Accuracy(call=found.call, channel=found.channel, detail=found.detail, error=None, noise=0),
        checked=checked(runs),
    )
    failure = Failure("state", "dynamo", channel=found.channel, backward=found.channel == "gradient")
    calls = sorted({*calls_up_to(process, found.call), max(1, found.call - 1)})
    return Finding(report, failure, found.call, Setup.at(process, found.call), calls=calls)


def examine(runs: Runs) -> Finding | None:
    compiled = runs.compiled
    if not compiled.first("call") or not compiled.first("frame") or compiled.ending in ("hang", "memory"):
        return None
    for record in runs.shadow.all("mismatch"):
        finding = _in_a_graph(runs, runs.shadow.owner(record), record)
        if not record["mismatch"]["may_be_random"] or survives_without_randomness(finding, runs.observer.interpreter):
            return finding
    if any(graph["asks_whether_compiling"] for graph in runs.shadow.all("graph")):
        return None  # The script means to do something else when compiled.
    if found := first_divergences(runs.eager, runs.shadow):
        found = repeatable(found, runs.run_eager(other_garbage=True), runs.shadow)
    return _in_dynamo(runs, found[0]) if found else None
