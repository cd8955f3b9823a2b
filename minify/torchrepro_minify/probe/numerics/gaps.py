"""One result in which the two sides differ: what was observed of it, and the check by which a repro shows it."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import Any

import torch

from ...judge.variations import Variation
from ...judge.verdict import Distance, Observations, unexplained
from ...wire.differences import Aspect, Difference
from .measuring import APART, SAME, Yardstick, are_equal, dense
from .sides import Key

_DEFAULT_TOLERANCES = {"float16": (1e-3, 1e-5), "bfloat16": (1.6e-2, 1e-5), "float64": (1e-7, 1e-7)}
_ASPECTS: dict[str, Aspect] = {"value": "value", "mutation": "mutation", "gradient": "gradient", "tangent": "gradient"}
_OVERALL, _WORST = range(2)
_ROOM = 4
"""Times the noise, from which an error leaves room for a tolerance between the two."""


def _between(noise: float, error: float) -> str:
    """With as few digits as keep it clear of both."""
    error = error if math.isfinite(error) else max(1, 1e3 * noise)
    middle = math.sqrt(max(noise, error * 1e-6) * error)
    return f"{middle:.0e}" if error > _ROOM**2 * noise else f"{middle:.2g}"


class Gap:
    def __init__(self, key: Key, actual: Any, expected: Any, structural: tuple[Aspect, str] | None = None) -> None:
        self.key, self._actual, self._expected = key, actual, expected
        self.structural = structural
        """With a description, where the two cannot be subtracted."""
        self._yardstick = stick = Yardstick(expected)
        self._runs: dict[Variation, list[Distance]] = defaultdict(list)
        distance, last_place = (APART, 0.0) if structural else (stick.distance(actual), stick.last_place)
        self.seen = Observations(distance, last_place, elements=max(1, len(stick.values)), runs=self._runs)

    def moved_by(self, moved: Any) -> Distance:
        return APART if self.structural or moved is None else self._yardstick.distance(moved)

    def observe(self, variation: Variation, moved: Any) -> None:
        if not self.structural:
            distance = SAME if moved is None else self._yardstick.distance(moved, self._actual)
        else:  # A mask that rounding decides gives another length, and nothing innocent gives another type.
            is_longer = self.structural[0] == "shape" and getattr(moved, "shape", None) != self._expected.shape
            distance = APART if is_longer else SAME
        self._runs[variation].append(distance)

    def without_the_smooth_part(self, one: Any, mirrored: Any) -> Any:
        """Of two runs that moved each op in opposite directions, what is left when their small effects cancel."""
        is_alike = not self.structural and all(
            getattr(v, "shape", None) == getattr(one, "shape", 0) for v in (mirrored, self._expected)
        )
        return (one.double() + mirrored.double()) / 2 if is_alike and one.is_floating_point() else one

    @property
    def in_numbers(self) -> tuple[float, float]:
        """The error and the noise of a typical element, in the result's own units."""
        unit = self._yardstick.norm / math.sqrt(self.seen.elements) if self.seen.last_place else 1
        return self.seen.compiled.overall * unit, self.seen.noise(_OVERALL) * unit

    def _tolerance(self) -> str:
        """The simplest arguments for `assert_close` that lie between the noise and the error."""
        stick, noise = self._yardstick, self.seen.noise(_WORST)
        rtol, atol = _DEFAULT_TOLERANCES.get(str(self._expected.dtype).removeprefix("torch."), (1.3e-6, 1e-5))
        actual, expected = dense(self._actual).double(), dense(self._expected).double()
        nan = ", equal_nan=True" if expected.isnan().any() else ""
        catches = not torch.allclose(actual, expected, rtol=2 * rtol, atol=2 * atol, equal_nan=True)
        if catches and all(
            noise * (size + stick.typical) <= atol + rtol * size for size in (stick.typical, stick.size)
        ):
            return nan
        largest, largest_noise = stick.largest_error(self._actual), noise * (stick.size + stick.typical)
        if largest > _ROOM * largest_noise:
            return f", rtol=0, atol={_between(largest_noise, largest)}{nan}"
        share = _between(noise, self.seen.compiled.worst)
        return f", rtol={share}, atol={float(share) * stick.typical:.1e}{nan}"

    def difference(self) -> Difference:
        is_tensor = isinstance(self._expected, torch.Tensor)
        if self.structural:
            return Difference(*self.structural, math.inf, is_tensor=True)
        index, found, expected, error = self._yardstick.worst_element(self._actual)
        said = Difference(_ASPECTS[self.key[0]], f"{found:.6g} instead of {expected:.6g}", error, is_tensor=is_tensor)
        if not is_tensor:
            return replace(said, detail=f"{self._actual} instead of {self._expected}")
        said = replace(said, worst=index, shape=None if self._expected.is_nested else tuple(self._expected.shape))
        if not self.seen.last_place:
            return replace(said, error=self.seen.compiled.overall)
        stands_out = _WORST in unexplained(self.seen) or self.seen.compiled.worst > _ROOM**2 * self.seen.noise(_WORST)
        if stands_out:
            scale = (abs(expected) if math.isfinite(expected) else 0) + self._yardstick.typical
            return replace(said, noise=self.seen.noise(_WORST) * scale, tolerance=self._tolerance())
        (error, noise), overall = self.in_numbers, self.seen.compiled.overall
        detail = f"{100 * overall:.2g}% away from eager's, and a typical element by {error:.2g}"
        return replace(
            said, detail=detail, error=error, noise=noise, by_norm=_between(self.seen.noise(_OVERALL), overall)
        )


def gap_between(key: Key, actual: Any, expected: Any) -> Gap | None:
    """None if they are equal, or of different types, which is a matter of fact."""
    if isinstance(expected, torch.Tensor) and isinstance(actual, torch.Tensor):
        if actual.dtype != expected.dtype:
            return Gap(key, actual, expected, ("dtype", f"{actual.dtype} instead of {expected.dtype}"))
        if not expected.is_nested and actual.shape != expected.shape:
            return Gap(key, actual, expected, ("shape", f"{tuple(actual.shape)} instead of {tuple(expected.shape)}"))
    elif not (isinstance(expected, int | float) and isinstance(actual, int | float)):
        return None
    return None if are_equal(actual, expected) else Gap(key, actual, expected)
