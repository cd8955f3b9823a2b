"""Axes: where a value falls, from 0 to 100, and which values get a label."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Scale:
    place: Callable[[float], float]
    ticks: list[tuple[float, str]]


def linear(largest: float, unit: str = "") -> Scale:
    """From zero, in at most five whole, round steps."""
    rough = max(largest / 5, 1)
    magnitude = 10 ** math.floor(math.log10(rough))
    step = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= rough)
    count = max(math.ceil(largest / step), 1)
    ticks = [(100 * index / count, f"{index * step:,}{unit}") for index in range(count + 1)]
    return Scale(lambda value: 100 * value / (count * step), ticks)


def logarithmic(values: Sequence[float | None]) -> tuple[Scale, float]:
    """A logarithm cannot place zero or what is no number, so each gets a row. The place of the latter comes second."""
    exponents = [math.log10(value) for value in values if value is not None and value > 0] or [0.0]
    low, high = math.floor(min(exponents)), math.floor(max(exponents)) + 1
    step = math.ceil((high - low) / 4)
    high = low + step * math.ceil((high - low) / step)
    bottom = 15 if any(value is not None and value <= 0 for value in values) else 0
    top = 85 if None in values else 100

    def of_exponent(exponent: float) -> float:
        return bottom + (top - bottom) * (exponent - low) / (high - low)

    ticks = [(of_exponent(power), "10" + str(power).translate(_SUPERSCRIPTS)) for power in range(low, high + 1, step)]
    ticks += [(0, "0")] if bottom else []
    ticks += [(100, "n/a")] if top < 100 else []
    return Scale(lambda value: of_exponent(math.log10(value)) if value > 0 else 0, ticks), 100
