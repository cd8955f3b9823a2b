"""The noise test: does compiled differ from eager by more than other rounding would explain?

There is no absolute tolerance. The error is held against three things in turn, and any of them excuses it: eager runs
with every rounded result moved by one unit in the last place; a float64 run; eager runs moved further, which tips the
ties and the near-integers that one unit misses.
"""

import contextlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from .perturb import Jitter, in_float64, widened
from .sides import Call, Key
from .undefined import blank_what_is_undefined

NOISE_BELOW, FAULT_ABOVE = 30, 1000
"""Error over noise. Between the two, only an error above `_VISIBLE` of the largest value counts."""
_VISIBLE = 1e-3
_NARROW_RUNS, _WIDE_RUNS, _WIDE_ULPS, _MARGIN = 3, 6, 16, 3
_DEFAULT_TOLERANCES = {"float16": (1e-3, 1e-5), "bfloat16": (1.6e-2, 1e-5), "float64": (1e-7, 1e-7)}
_Results = dict[Key, Any]


@dataclass
class Gap:
    key: Key
    error: float
    noise: float
    size: float
    structural: tuple[str, str] | None = None
    """The channel and a description, where the two cannot be subtracted."""

    @property
    def stands_out(self) -> bool:
        if self.structural or self.error > FAULT_ABOVE * self.noise:
            return True
        return self.error > NOISE_BELOW * self.noise and self.error > _VISIBLE * self.size


@dataclass
class Comparison:
    error: float = 0.0
    noise: float = 0.0
    excuses: set[str] = field(default_factory=set)
    mismatches: list[dict[str, Any]] = field(default_factory=list)


def _dense(value: Any) -> Any:
    value = value.values() if value.is_nested else value.to_dense()
    return torch.view_as_real(value.resolve_conj()) if value.is_complex() else value


def _differences(actual: Any, expected: Any) -> Any:
    """Elementwise; infinite where only one is finite, or they are not the same NaN or infinity."""
    actual, expected = actual.double(), expected.double()
    same = (actual == expected) | (actual.isnan() & expected.isnan())
    return torch.where(same, 0.0, (actual - expected).abs().nan_to_num(math.inf, math.inf))


def _distance(actual: Any, expected: Any) -> float:
    """The largest difference; for integers and booleans, how many differ."""
    if not isinstance(expected, torch.Tensor):
        return 0.0 if actual == expected or actual != actual else abs(actual - expected)
    if actual.shape != expected.shape:
        return math.inf
    actual, expected = _dense(actual), _dense(expected)
    if expected.numel() == 0:
        return 0.0
    if not expected.is_floating_point():
        return float((actual != expected).sum())
    step = 2**22  # Bounds the float64 temporaries.
    pairs = zip(actual.reshape(-1).split(step), expected.reshape(-1).split(step), strict=True)
    return max(float(_differences(left, right).max()) for left, right in pairs)


def _gap(key: Key, actual: Any, expected: Any) -> Gap | None:
    if isinstance(expected, int | float) and isinstance(actual, int | float):
        error, rounding = _distance(actual, expected), 2**-23 * isinstance(expected, float)
        return Gap(key, error, rounding * abs(expected), abs(expected)) if error else None
    if not isinstance(expected, torch.Tensor):
        return None
    if not isinstance(actual, torch.Tensor):
        return Gap(key, math.inf, 0, 0, ("value", f"{type(actual).__name__} instead of a tensor"))
    if actual.dtype != expected.dtype:
        return Gap(key, math.inf, 0, 0, ("dtype", f"{actual.dtype} instead of {expected.dtype}"))
    if not expected.is_nested and actual.shape != expected.shape:
        return Gap(key, math.inf, 0, 0, ("shape", f"{tuple(actual.shape)} instead of {tuple(expected.shape)}"))
    if not (error := _distance(actual, expected)):
        return None
    values = _dense(expected)
    if not values.is_floating_point():
        return Gap(key, error, 0, 0)
    size = float((values.float() if values.element_size() < 4 else values).abs().nan_to_num(0, 0).max())
    info = torch.finfo(values.dtype)
    return Gap(key, error, max(info.eps * size, info.tiny if values.element_size() > 2 else info.tiny * info.eps), size)


def _jittered(call: Call, eager: Callable[..., Any], runs: int, ulps: int) -> Iterator[_Results]:
    for seed in range(runs):
        # Moved values can be out of an op's domain, an index for one.
        with contextlib.suppress(RuntimeError, IndexError, ValueError):
            yield call.run(eager, Jitter(seed // 2 + ulps, ulps, mirrored=bool(seed % 2)).context)


def _spread(moved: Any, actual: Any, expected: Any) -> float:
    """Like `_distance`, but a NaN that the jitter made counts only where compiled has left the finite too."""
    if not isinstance(expected, torch.Tensor) or not expected.is_floating_point() or moved.shape != expected.shape:
        return _distance(moved, expected)
    moved, actual, expected = _dense(moved), _dense(actual), _dense(expected)
    stray = ~moved.float().isfinite() & actual.float().isfinite() & expected.float().isfinite()
    return _distance(torch.where(stray, expected, moved), expected)


class _Test:
    def __init__(self, call: Call, eager: Callable[..., Any], actual: _Results, expected: _Results) -> None:
        self.call, self.eager, self.actual, self.expected = call, eager, actual, expected
        self.gaps = [gap for key, value in expected.items() if (gap := _gap(key, actual.get(key, value), value))]
        self.suspects = [gap for gap in self.gaps if gap.stands_out]
        self.excuses: set[str] = set()

    def _open(self) -> list[Gap]:
        return [gap for gap in self.suspects if not (gap.structural and gap.structural[0] != "shape")]

    def _excuse(self, gap: Gap, reason: str, noise: float) -> None:
        self.suspects.remove(gap)
        self.excuses.add(reason)
        gap.noise = max(gap.noise, noise)

    def _moved(self, results: _Results, gap: Gap) -> float:
        expected = self.expected[gap.key]
        if gap.structural:  # A mask that rounding decides gives another length.
            return math.inf if results[gap.key].shape != expected.shape else 0.0
        return _spread(results[gap.key], self.actual[gap.key], expected)

    def against_jitter(self, runs: int, ulps: int) -> None:
        """The noise is the least spread: a run in which one ReLU tips over must not excuse thirty times as much."""
        spreads: dict[Key, list[float]] = defaultdict(list)
        for results in _jittered(self.call, self.eager, runs if self._open() else 0, ulps):
            for gap in self._open():
                spreads[gap.key].append(moved := self._moved(results, gap))
                if gap.error <= _MARGIN * moved:
                    self._excuse(gap, "ties" if ulps > 1 or gap.size == 0 else "conditioning", moved)
            if not self._open():
                return
        for gap in self._open() if ulps == 1 else ():
            gap.noise = max(gap.noise, min(spreads[gap.key], default=0))
            if not gap.stands_out:
                self._excuse(gap, "conditioning", gap.noise)

    def against_float64(self) -> None:
        if not self._open() or self.call.is_random:  # Another dtype draws other random numbers.
            return
        try:
            exact = self.call.run(self.eager, in_float64, widened)
        except (RuntimeError, IndexError, ValueError, TypeError):
            return
        for gap in self._open():
            truth = exact.get(gap.key)
            if truth is not None:
                eager_error = _distance(self.expected[gap.key], truth)
                if eager_error and _distance(self.actual[gap.key], truth) <= _MARGIN * eager_error:
                    self._excuse(gap, "precision", eager_error)

    def random_keys(self) -> set[Key]:
        """The suspects whose error other random numbers could explain."""
        if not self.call.is_random or not self.suspects:
            return set()
        others = [self.call.run(self.eager, seed=seed) for seed in range(1, 5)]
        return {gap.key for gap in self._open() if any(gap.error <= 8 * self._moved(other, gap) for other in others)}


def _tolerance(gap: Gap, actual: Any, expected: Any) -> str:
    """Arguments for `assert_close`: none if its defaults lie between the noise and the error."""
    if gap.structural or not isinstance(expected, torch.Tensor) or not _dense(expected).is_floating_point():
        return ""
    rtol, atol = _DEFAULT_TOLERANCES.get(str(expected.dtype).removeprefix("torch."), (1.3e-6, 1e-5))
    actual, expected = _dense(actual).double(), _dense(expected).double()
    nan = ", equal_nan=True" if expected.isnan().any() else ""
    catches = not torch.allclose(actual, expected, rtol=2 * rtol, atol=2 * atol, equal_nan=True)
    if catches and 2 * gap.noise <= atol + rtol * gap.size:
        return nan
    error = gap.error if math.isfinite(gap.error) else max(gap.size, FAULT_ABOVE * gap.noise)
    return f", rtol=0, atol={math.sqrt(max(gap.noise, error * 1e-6) * error):.0e}{nan}"


def _describe(gap: Gap, actual: Any, expected: Any, is_random: bool) -> dict[str, Any]:
    channel, detail, worst = gap.key[0], "", None
    if gap.structural:
        channel, detail = gap.structural
    elif isinstance(expected, torch.Tensor):
        left, right = _dense(actual).flatten(), _dense(expected).flatten()
        worst = int(_differences(left, right).argmax())
        detail = f"{left[worst].item():.6g} instead of {right[worst].item():.6g}"
    return {
        "channel": channel,
        "part": gap.key[0],
        "position": gap.key[1],
        "error": gap.error,
        "noise": gap.noise,
        "detail": detail or f"{actual} instead of {expected}",
        "worst": worst,
        "shape": list(getattr(expected, "shape", ())) if worst is not None and not expected.is_nested else None,
        "tolerance": _tolerance(gap, actual, expected),
        "may_be_random": is_random,
    }


def compare(call: Call, eager: Callable[..., Any], compiled: Callable[..., Any]) -> Comparison:
    expected = call.run(eager)
    actual = call.run(compiled)
    test = _Test(call, eager, actual, expected)
    if (suspects := len(test.suspects)) and blank_what_is_undefined(call, eager, actual, expected):
        test = _Test(call, eager, actual, expected)
        test.excuses.update(["undefined"] * (len(test.suspects) < suspects))
    test.against_jitter(_NARROW_RUNS, 1)
    test.against_float64()
    test.against_jitter(_WIDE_RUNS, _WIDE_ULPS)
    random_keys = test.random_keys()
    result = Comparison(excuses=test.excuses)
    result.mismatches = [_describe(g, actual[g.key], expected[g.key], g.key in random_keys) for g in test.suspects]
    if test.gaps:
        result.excuses.add("rounding")
        worst = max(test.suspects or test.gaps, key=lambda gap: gap.error / (gap.noise or 1e-300))
        result.error, result.noise = worst.error, worst.noise
    return result
