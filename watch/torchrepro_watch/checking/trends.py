"""Tells when the sizes of a graph's outputs, or of its gradients, stop being what they have lately been."""

import operator
from collections import deque
from typing import Any, Literal

import torch

_RANGE_RUNS = 32
"""That make the usual range of a size."""
_JUMP = 1.5
"""Times beyond that range, at least."""
_WIDER = 1.3
"""That factor after a jump. Early training has many, which must not use up the checks."""
_NARROWER = 1.03
"""And after a range without one."""
_STARK = 3.0
"""Times beyond that again, and then times the last such jump. So there are few in any run."""
_TINY = 1e-30
_LEVEL_RUNS = 12
"""Whose mean is one level."""
_MEMORY = 20
"""Levels from which the usual change of level is known."""
_FEWEST_CHANGES = 6
_UNUSUAL = 4
"""Times a size's usual change, at least."""
_RECORD = 1.5
"""Times the most unusual change in memory. So a run that is always restless draws no more checks than a calm one."""
_STEADIEST = 1e-3
"""Of a size. A smaller change counts for no more than this does."""
Change = Literal["plain", "stark"]
"""A stark one is far larger than any before it."""


def _drift(sizes: tuple[float, ...]) -> float:
    """By what factor it will have changed after as many runs again, if it goes on as it has."""
    ratio = max(sum(sizes[len(sizes) // 2 :]), _TINY) / max(sum(sizes[: len(sizes) // 2]), _TINY)
    return ratio * ratio


class _Range:
    """Sees one run that stands out."""

    def __init__(self) -> None:
        self._rows: list[list[float]] = []
        self._lows: list[float] = []
        self._highs: list[float] = []
        self._factor, self._stark = _JUMP, _STARK

    def _times_beyond(self, sizes: list[float]) -> float:
        bounds = zip(sizes, self._lows, self._highs, strict=True)
        return max(max(low / max(size, _TINY), size / max(high, _TINY)) for size, low, high in bounds)

    def change(self, sizes: list[float]) -> Change | None:
        """Once for each jump, since the range is then learnt anew."""
        change: Change | None = None
        if any(map(operator.lt, sizes, self._lows)) or any(map(operator.gt, sizes, self._highs)):
            beyond = self._times_beyond(sizes)
            change, self._stark = ("stark", _STARK * beyond) if beyond > self._stark else ("plain", self._stark)
            self._rows, self._lows, self._highs = [], [], []
            self._factor *= _WIDER
        self._rows.append(sizes)
        if len(self._rows) == _RANGE_RUNS:
            self._factor = max(_JUMP, self._factor / _NARROWER)
            columns = list(zip(*self._rows, strict=True))
            drifts = list(map(_drift, columns))
            self._lows = [min(own) * min(1, drift) / self._factor for own, drift in zip(columns, drifts, strict=True)]
            self._highs = [max(own) * max(1, drift) * self._factor for own, drift in zip(columns, drifts, strict=True)]
            self._rows = []
        return change


class _Level:
    """Sees a small change that lasts. A batch moves all sizes together, so each is also taken beside the others."""

    def __init__(self) -> None:
        self._rows: list[list[float]] = []
        self._levels: deque[Any] = deque(maxlen=_MEMORY)
        self._scores: deque[float] = deque(maxlen=_MEMORY)
        self._is_shifting, self._highest = False, 0.0

    def change(self, sizes: list[float]) -> Change | None:
        self._rows.append(sizes)
        if len(self._rows) < _LEVEL_RUNS:
            return None
        rows, self._rows = self._rows, []
        logs = torch.tensor(rows, dtype=torch.float64, device="cpu").clamp(min=_TINY).log().mean(0)
        self._levels.append(torch.cat([logs, logs - logs.median()]))
        if len(self._levels) < _FEWEST_CHANGES:
            return None
        # A change may come in the midst of a level, so each is held against the last but one.
        levels = torch.stack(list(self._levels))
        changes = (levels[2:] - levels[:-2]).abs()
        score = float((changes[-1] / changes[:-2].square().mean(0).sqrt().clamp(min=_STEADIEST)).max())
        earlier = sorted(self._scores)[:-2]  # One earlier shift, which is scored twice, must not blind it.
        self._scores.append(score)
        was_shifting = self._is_shifting
        self._is_shifting = len(earlier) >= _FEWEST_CHANGES and score > max(_UNUSUAL, _RECORD * earlier[-1])
        if was_shifting or not self._is_shifting:
            return None
        highest, self._highest = self._highest, max(self._highest, score)
        return "stark" if score > _RECORD * highest else "plain"


class Trend:
    def __init__(self) -> None:
        self._count = 0
        self._range, self._level = _Range(), _Level()

    def change(self, sizes: list[float]) -> Change | None:
        if len(sizes) != self._count:  # Other outputs were differentiated, or a tensor was empty.
            self._count, self._range, self._level = len(sizes), _Range(), _Level()
        found = [self._range.change(sizes), self._level.change(sizes)] if sizes else []
        return "stark" if "stark" in found else "plain" if "plain" in found else None
