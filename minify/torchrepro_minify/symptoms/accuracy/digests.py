"""Finds the first call after which two runs of a script differ although they went into it alike."""

import math
from dataclasses import dataclass
from typing import Any

from torchrepro_minify.contract.report import Channel
from torchrepro_minify.wire.plan import RANDOM, RESULT
from torchrepro_minify.runtime.run import Process, Record, Run

_TOLERANCE, _HALF_TOLERANCE = 1e-3, 3e-2


@dataclass(frozen=True)
class Divergence:
    call: int
    site: tuple[str, int, int, int | None, int | None]
    """File, first and last line, first and last column of the call."""
    path: str
    channel: Channel
    expected: Any
    actual: Any
    error: float

    @property
    def is_tensor(self) -> bool:
        return isinstance(self.expected, list) and isinstance(self.actual, list)

    @property
    def detail(self) -> str:
        subject = self.path.replace(RESULT, "the result")
        if self.is_tensor and self.expected[0] == self.actual[0]:
            sums = f" (they sum to {self.actual[2]:.6g} instead of {self.expected[2]:.6g})"
            is_telling = abs(self.actual[2] - self.expected[2]) > _TOLERANCE * self.expected[1]
            return f"{subject} has other values{sums * is_telling}"
        actual, expected = (side[0] if isinstance(side, list) else repr(side) for side in (self.actual, self.expected))
        return f"{subject} is {actual} instead of {expected}"


def _distance(left: Any, right: Any) -> float:
    """Relative, and infinite for things of different kinds."""
    if isinstance(left, list) and isinstance(right, list) and left[0] == right[0]:
        gap = max(abs(a - b) for a, b in zip(left[1:], right[1:], strict=True))
        is_exact = "float" not in left[0] and "complex" not in left[0]
        return (math.inf if is_exact else gap / max(left[1], right[1])) if gap else 0.0
    if isinstance(left, float) and isinstance(right, float):
        if math.isfinite(left - right):
            return abs(left - right) / max(abs(left), abs(right), 1e-300)
        return 0.0 if repr(left) == repr(right) else math.inf
    return 0.0 if left == right else math.inf


def _channel(event: Record, path: str, expected: Any, actual: Any) -> Channel:
    if path.endswith(".grad") and event["event"] == "backward":
        return "gradient"
    if isinstance(expected, list) and isinstance(actual, list) and expected[0] != actual[0]:
        return "dtype" if expected[0].split()[0] != actual[0].split()[0] else "shape"
    if RESULT in path:
        return "value"
    return "mutation" if isinstance(expected, list) else "state"


def _divergences(expected: Record, actual: Record, drift: float) -> list[Divergence]:
    after_expected, after_actual = expected["before"] | expected["changed"], actual["before"] | actual["changed"]
    found = []
    for path in expected["changed"] | actual["changed"]:
        if path not in after_expected or path not in after_actual or path == RANDOM:
            continue
        if RESULT not in path and _distance(expected["before"].get(path), actual["before"].get(path)) > drift:
            continue
        left, right = after_expected[path], after_actual[path]
        tolerance = _HALF_TOLERANCE if isinstance(left, list) and "float16" in left[0] else _TOLERANCE
        if (error := _distance(left, right)) > tolerance:
            channel = _channel(expected, path, left, right)
            found.append(Divergence(actual["call"], tuple(actual["site"]), path, channel, left, right, error))
    return sorted(found, key=lambda divergence: (RESULT not in divergence.path, -min(divergence.error, 1)))


def _in_process(eager: Process, other: Process, drift: float) -> list[Divergence]:
    for expected, actual in zip(eager.all("digest"), other.all("digest"), strict=False):
        if (expected["call"], expected["event"]) != (actual["call"], actual["event"]):
            return []
        tensors = [path for path, value in expected["before"].items() if isinstance(value, list)]
        if any(
            _distance(expected["before"][p], actual["before"].get(p, expected["before"][p])) > drift for p in tensors
        ):
            return []  # The runs have drifted apart, and nothing later can be laid at one call's door.
        if (expected["before"] | expected["changed"])[RANDOM] != (actual["before"] | actual["changed"])[RANDOM]:
            return []
        if found := _divergences(expected, actual, drift):
            return found
    return []


def first_divergences(eager: Run, other: Run, drift: float = 0.0) -> list[Divergence]:
    """All that differs after that call. `drift` is how far the runs may differ on their way in."""
    per_process = (
        _in_process(process, other.named(process.name), drift) for process in eager.processes if process.name
    )
    return next(filter(None, per_process), [])


def repeatable(divergences: list[Divergence], eager_again: Run, other: Run) -> list[Divergence]:
    """Those that a second eager run shows with the same values: a clock, a draw or unset memory would not."""
    again = first_divergences(eager_again, other)
    values = {(item.call, item.path, repr(item.expected)) for item in again}
    return [item for item in divergences if (item.call, item.path, repr(item.expected)) in values]
