"""Compile time apart from steady time per call: people mistake warm-up for slowness."""

from collections import defaultdict
from statistics import median

from torchrepro_minify.contract.report import Timing
from torchrepro_minify.runtime.run import Process
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.wire.records import Timed

_ENOUGH_CALLS = 5
"""The first few calls after a compilation still fill caches and start threads."""


def _totals(process: Process) -> list[tuple[str, int, float, bool]]:
    """Function, call, seconds with its backward pass, and whether anything was compiled in that time."""
    parts: dict[int, list[Timed]] = defaultdict(list)
    for record in process.all(Timed):
        parts[record.call].append(record)
    return [
        (own[0].name, call, sum(part.seconds for part in own), any(part.warming for part in own))
        for call, own in parts.items()
        if not own[0].is_backward
    ]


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
        return round(1e3 * median(calls.values()), 3) if calls and len(calls) >= _ENOUGH_CALLS else None

    return [
        Timing(
            function=name,
            warm_up_seconds=round(seconds, 2),
            compiled_ms=milliseconds(compiled.get(name)),
            eager_ms=milliseconds(eager.get(name)),
        )
        for name, seconds in warm_up.items()
    ]
