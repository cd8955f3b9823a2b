"""After warm-up, compiled takes at least 3 times as long as eager and 1 ms more; asked for by name, any clear loss."""

from typing import Any

from torchrepro_minify.contract.report import Report
from torchrepro_minify.diagnose.finding import Failure, Finding, Setup, captures_of
from torchrepro_minify.runtime.places import innermost
from torchrepro_minify.diagnose.timings import steady_calls, timings
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.runtime.watch import Limits

_RATIO, _CLEAR_RATIO = 3.0, 1.5
_SHARE = 0.15


def extra_seconds(ratio: float) -> float:
    """By how much compiled must also lose: a compiled call has a fixed cost of some tens of microseconds."""
    return 1e-3 if ratio >= _RATIO else 1e-4


def is_slow(eager: float, compiled: float, ratio: float) -> bool:
    return compiled >= ratio * eager and compiled >= eager + extra_seconds(ratio)


def _suspect(runs: Runs, ratio: float) -> tuple[str, int] | None:
    """The function that loses most between the two runs, and a call of it. These times are too rough to judge by."""
    compiled, eager = steady_calls(runs.compiled.lead), steady_calls(runs.eager.lead)
    losses = []
    for name, calls in compiled.items():
        fast, slow = min(eager.get(name, {0: 0.0}).values()), min(calls.values())
        if name in eager and slow >= fast * (1 + ratio) / 2 and slow >= fast + extra_seconds(ratio) / 2:
            losses.append((slow - fast, name, min(calls)))
    if losses:
        return max(losses)[1:]
    # A script that only ever warms up shows no steady call, but that call can be repeated.
    last = runs.compiled.lead.all("call")[-1:] if not compiled else []
    return (last[0]["name"], last[0]["call"]) if last else None


def examine(runs: Runs) -> Finding | None:
    process = runs.compiled.lead
    ratio = _CLEAR_RATIO if runs.options.symptom == "slow" else _RATIO
    if not process.graphs or (suspect := _suspect(runs, ratio)) is None:
        return None
    name, call = suspect
    backward = bool(process.first("differentiated"))
    runs.observer.progress.log(f"Timing call {call} compiled and in eager, in turn.")
    limits = Limits(runs.options.budget * _SHARE)
    race = runs.observer.run("race", limits, details={"call": call, "backward": backward}).result
    if race is None or not is_slow(race["eager"], race["compiled"], ratio):
        return None
    measured = {"eager_ms": round(race["eager"] * 1e3, 3), "compiled_ms": round(race["compiled"] * 1e3, 3)}
    caller: list[Any] = next((record["caller"] for record in process.all("function") if record["name"] == name), [])
    report = Report(
        verdict="slow",
        blame="torch",
        summary=f"After warm-up, a compiled call of `{name}` takes {measured['compiled_ms']:.3g} ms, "
        f"{race['compiled'] / race['eager']:.1f} times as long as in eager ({measured['eager_ms']:.3g} ms).",
        location=innermost(runs.project, caller),
        timings=[timing.model_copy(update=measured) if timing.function == name else timing for timing in timings(runs)],
    )
    fastest: dict[int, float] = {}
    for record in process.all("run"):
        fastest[record["graph"]] = min(record["seconds"], fastest.get(record["graph"], float("inf")))
    graphs = [
        c for graph in sorted(fastest, key=lambda graph: -fastest[graph])[:2] for c in captures_of(process, graph)
    ]
    failure = Failure("slow", backward=backward, limit=ratio, one_thread=race["one_thread"])
    return Finding(report, failure, call, Setup.at(process, call), graphs, calls=[call])
