"""Compile time apart from steady time per call: people mistake warm-up for slowness."""

from collections import defaultdict
from statistics import median

from torchrepro_minify.contract.report import Timing
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.runtime.run import Process


def _totals(process: Process) -> list[tuple[str, int, float, bool]]:
    """Function, call, seconds with its backward pass, and whether anything was compiled in that time."""
    backward = {record["call"]: record for record in process.all("backward")}
    nothing = {"seconds": 0, "warming": False}
    pairs = [(record, backward.get(record["call"], nothing)) for record in process.all("call")]
    return [(a["name"], a["call"], a["seconds"] + b["seconds"], a["warming"] or b["warming"]) for a, b in pairs]


def steady_calls(process: Process) -> dict[str, dict[int, float]]:
    calls: dict[str, dict[int, float]] = defaultdict(dict)
    for name, call, seconds, warming in _totals(process):
        if not warming:
            calls[name][call] = seconds
    return dict(calls)


def timings(runs: Runs) -> list[Timing]:
    warm_up: dict[str, float] = defaultdict(float)
    for name, _, seconds, warming in _totals(runs.compiled.lead):
        warm_up[name] += seconds * warming
    compiled, eager = steady_calls(runs.compiled.lead), steady_calls(runs.eager.lead)

    def milliseconds(calls: dict[int, float] | None) -> float | None:
        return round(1e3 * median(calls.values()), 3) if calls else None

    return [
        Timing(
            function=name,
            warm_up_seconds=round(seconds, 2),
            compiled_ms=milliseconds(compiled.get(name)),
            eager_ms=milliseconds(eager.get(name)),
        )
        for name, seconds in warm_up.items()
    ]
