"""Gives a graph's eager twin the random numbers that its compiled code draws, and measures whether it really has."""

import contextlib
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from ..internals import dispatch
from . import philox
from .sides import Call, Results

_aten = torch.ops.aten
_FRESH = {_aten.rand.default: False, _aten.randn.default: True}
_LIKE = {_aten.rand_like.default: False, _aten.randn_like.default: True}
"""Each with whether it is normal."""
_REDRAWS = 3
_UNRELATED = 0.2
"""Where the sides drew apart, a redraw moves eager towards the compiled side by half of its own length. Else by 0."""
_FEWEST_MOVED = 30
"""Elements that a redraw must move for that share to be more than chance."""


class Rounding(NamedTuple):
    """What a kernel rounds to a 16-bit tensor's type, before it holds a random number against a rate."""

    rate: bool
    number: bool


ROUNDINGS = (Rounding(True, False), Rounding(False, False), Rounding(True, True))
"""They part in about one element of 10,000, too few for `is_so` to see, so a gap must stay under each."""


class Alike:
    """For one check. Inductor draws a seed for each op, and other compilers draw as eager does."""

    def __init__(self, eager: Callable[..., Any], call: Call, is_inductor: bool, rounding: Rounding) -> None:
        self._eager, self._call, self._is_inductor, self._rounding = eager, call, is_inductor, rounding
        self.has_met_16_bits = False
        self._seeds: list[int] = []
        self._numbers: dict[tuple[int, int, bool], Any] = {}
        self._count = self._seeded = 0
        self._redraw: tuple[int, int] | None = None
        """Which draw is made otherwise, and in which way."""
        self._seeds_needed = 0

    def __call__(self, *args: Any) -> Any:
        self._count = self._seeded = 0
        self._seeds = []
        with dispatch.Intercept(self._run):
            return self._eager(*args)

    def count_seeds(self, known: int) -> int:
        """Inductor draws them all at once, before any op that it leaves to eager. An earlier check has counted them."""
        if self._is_inductor and not known:
            with contextlib.suppress(Exception):  # The comparison meets that error again, and answers for it.
                self._call.run(self)
                known = self._seeded
        self._seeds_needed = known
        return known

    def _values(self, like: Any, is_normal: bool) -> Any:
        """In the order of `like`'s memory."""
        self._seeded += 1
        if self._seeded > len(self._seeds):
            return torch.zeros_like(like, dtype=torch.float32)
        way = self._redraw[1] if self._redraw and self._redraw[0] == self._count else 0
        key = (self._seeds[self._seeded - 1] + way, like.numel(), is_normal)
        with dispatch.unobserved():
            numbers = self._numbers.get(key)
            numbers = philox.drawn(key[0], key[1], like.device, is_normal) if numbers is None else numbers
            self._numbers |= {} if way else {key: numbers}
            return numbers.as_strided(like.shape, torch.empty_like(like, device="meta").stride())

    def _kept(self, like: Any, rate: float) -> Any:
        numbers = self._values(like, is_normal=False)
        self.has_met_16_bits |= like.element_size() == 2
        with dispatch.unobserved():
            kind = like.dtype if like.element_size() == 2 and like.is_floating_point() else torch.float32
            rate = torch.tensor(rate, dtype=kind, device="cpu").item() if self._rounding.rate else rate
            return (numbers.to(kind).float() if self._rounding.number else numbers) > rate

    def _as_inductor(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """None for an op that Inductor leaves to eager."""
        if op in _FRESH or op in _LIKE:
            result = (torch.empty if op in _FRESH else torch.empty_like)(*args, **kwargs)
            return result.copy_(self._values(result, (_FRESH | _LIKE)[op]))
        if op is _aten.bernoulli_.float and kwargs.get("generator") is None:  # What dropout comes to on a CPU.
            return args[0].copy_(self._kept(args[0], 1 - dispatch.by_name(op, args, kwargs).get("p", 0.5)))
        if op is _aten.native_dropout.default and 0 < args[1] < 1 and args[2] is not False:
            kept = self._kept(args[0], args[1])
            return args[0] * kept * (1 / (1 - args[1])), kept
        return None

    def _run(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not dispatch.draws(op, args, kwargs):
            return op(*args, **kwargs)
        self._count += 1
        if self._seeds_needed and not self._seeds:
            device = next((value.device for value in args if torch.is_tensor(value)), kwargs.get("device"))
            self._seeds = torch.randint(-(2**63), 2**63 - 1, [self._seeds_needed], device=device).tolist()
        if self._is_inductor and (result := self._as_inductor(op, args, kwargs)) is not None:
            return result
        result = op(*args, **kwargs)
        if self._redraw and self._redraw[0] == self._count:
            with self._call.streams.kept():
                self._call.streams.seed(self._redraw[1])
                return op(*args, **kwargs)
        return result

    def _redrawn(self, draw: int, way: int) -> Results:
        self._redraw = draw, way
        try:
            return self._call.run(self)
        finally:
            self._redraw = None

    def is_so(self, compiled: Callable[..., Any]) -> bool:
        """Whether each draw is seen to be the compiled side's, so that none explains a gap between the two."""
        actual, expected = self._call.run(compiled), self._call.run(self)
        redraws = [(draw, way) for draw in range(1, self._count + 1) for way in range(1, _REDRAWS + 1)]
        return all(_is_unrelated(actual, expected, self._redrawn(*redraw)) for redraw in redraws)


def _is_unrelated(actual: Results, expected: Results, redrawn: Results) -> bool:
    """Whether the gap has no part along the direction in which a redraw moves eager."""
    shares, has_moved = [], False
    for key, value in expected.items():
        sides: list[Any] = [value, actual.get(key), redrawn.get(key)]
        if all(torch.is_tensor(side) and side.shape == value.shape and not side.is_complex() for side in sides):
            gap, move = ((side.double() - value.double()).nan_to_num(0, 0, 0) for side in sides[1:])
            length = float(move.square().sum())
            has_moved |= length > 0
            if length**2 > _FEWEST_MOVED * float(move.pow(4).sum()):
                shares.append(float((gap * move).sum()) / length)
    return statistics.median(shares) < _UNRELATED if shares else not has_moved
