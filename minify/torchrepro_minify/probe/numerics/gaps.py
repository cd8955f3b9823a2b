"""How far apart two results are, and how a repro's check must be set to see that."""

import math
from dataclasses import dataclass
from typing import Any

import torch

from ...wire.differences import Aspect, Difference
from .sides import Key

NOISE_BELOW, FAULT_ABOVE = 30, 1000
"""Error over noise. Between the two, only an error above `_VISIBLE` of the largest value counts."""
_VISIBLE = 1e-3
_DEFAULT_TOLERANCES = {"float16": (1e-3, 1e-5), "bfloat16": (1.6e-2, 1e-5), "float64": (1e-7, 1e-7)}
_ASPECTS: dict[str, Aspect] = {"value": "value", "mutation": "mutation", "gradient": "gradient", "tangent": "gradient"}


@dataclass
class Gap:
    key: Key
    error: float
    noise: float
    size: float
    structural: tuple[Aspect, str] | None = None
    """With a description, where the two cannot be subtracted."""

    @property
    def stands_out(self) -> bool:
        if self.structural or self.error > FAULT_ABOVE * self.noise:
            return True
        return self.error > NOISE_BELOW * self.noise and self.error > _VISIBLE * self.size


def dense(value: Any) -> Any:
    value = value.values() if value.is_nested else value.to_dense()
    return torch.view_as_real(value.resolve_conj()) if value.is_complex() else value


def differences(actual: Any, expected: Any) -> Any:
    """Elementwise; infinite where only one is finite, or they are not the same NaN or infinity."""
    actual, expected = actual.double(), expected.double()
    same = (actual == expected) | (actual.isnan() & expected.isnan())
    return torch.where(same, 0.0, (actual - expected).abs().nan_to_num(math.inf, math.inf))


def distance(actual: Any, expected: Any) -> float:
    """The largest difference; for integers and booleans, how many differ."""
    if not isinstance(expected, torch.Tensor):
        if actual == expected or repr(actual) == repr(expected):
            return 0.0
        return float(abs(actual - expected)) if math.isfinite(actual - expected) else math.inf
    if not expected.is_nested and actual.shape != expected.shape:
        return math.inf
    actual, expected = dense(actual), dense(expected)
    if expected.numel() == 0 or (actual.dtype == expected.dtype and torch.equal(actual, expected)):
        return 0.0
    if not expected.is_floating_point():
        return float((actual != expected).sum())
    step = 2**22  # Bounds the float64 temporaries.
    pairs = zip(actual.reshape(-1).split(step), expected.reshape(-1).split(step), strict=True)
    return max(float(differences(left, right).max()) for left, right in pairs)


def gap_between(key: Key, actual: Any, expected: Any) -> Gap | None:
    """None if they are equal, or of different types, which is a matter of fact."""
    if isinstance(expected, int | float) and isinstance(actual, int | float):
        error, size = distance(actual, expected), abs(expected) if math.isfinite(expected) else 0
        return Gap(key, error, 2**-23 * size if isinstance(expected, float) else 0, size) if error else None
    if not isinstance(expected, torch.Tensor) or not isinstance(actual, torch.Tensor):
        return None
    if actual.dtype != expected.dtype:
        return Gap(key, math.inf, 0, 0, ("dtype", f"{actual.dtype} instead of {expected.dtype}"))
    if not expected.is_nested and actual.shape != expected.shape:
        return Gap(key, math.inf, 0, 0, ("shape", f"{tuple(actual.shape)} instead of {tuple(expected.shape)}"))
    if not (error := distance(actual, expected)):
        return None
    values = dense(expected)
    if not values.is_floating_point():
        return Gap(key, error, 0, 0)
    size = float((values.float() if values.element_size() < 4 else values).abs().nan_to_num(0, 0).max())
    info = torch.finfo(values.dtype)
    return Gap(key, error, max(info.eps * size, info.tiny if values.element_size() > 2 else info.tiny * info.eps), size)


def _tolerance(gap: Gap, actual: Any, expected: Any) -> str:
    """Arguments for `assert_close`: none if its defaults lie between the noise and the error."""
    if gap.structural or not isinstance(expected, torch.Tensor) or not dense(expected).is_floating_point():
        return ""
    rtol, atol = _DEFAULT_TOLERANCES.get(str(expected.dtype).removeprefix("torch."), (1.3e-6, 1e-5))
    actual, expected = dense(actual).double(), dense(expected).double()
    nan = ", equal_nan=True" if expected.isnan().any() else ""
    catches = not torch.allclose(actual, expected, rtol=2 * rtol, atol=2 * atol, equal_nan=True)
    if catches and 2 * gap.noise <= atol + rtol * gap.size:
        return nan
    error = gap.error if math.isfinite(gap.error) else max(gap.size, FAULT_ABOVE * gap.noise)
    return f", rtol=0, atol={math.sqrt(max(gap.noise, error * 1e-6) * error):.0e}{nan}"


def described(gap: Gap, actual: Any, expected: Any) -> Difference:
    aspect, detail = gap.structural or (_ASPECTS[gap.key[0]], f"{actual} instead of {expected}")
    is_tensor, worst, shape = isinstance(expected, torch.Tensor), None, None
    if is_tensor and not gap.structural:
        left, right = dense(actual).flatten(), dense(expected).flatten()
        worst, shape = int(differences(left, right).argmax()), None if expected.is_nested else tuple(expected.shape)
        detail = f"{left[worst].item():.6g} instead of {right[worst].item():.6g}"
    tolerance = _tolerance(gap, actual, expected)
    return Difference(
        aspect, detail, gap.error, gap.noise, is_tensor=is_tensor, tolerance=tolerance, worst=worst, shape=shape
    )
