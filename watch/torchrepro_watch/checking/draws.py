"""Compares a random graph under the compiled code's own draws, for as long as eager is seen to get them."""

from torchrepro_minify.probe.internals.hooks import Function
from torchrepro_minify.probe.numerics.alike import ROUNDINGS, Alike, Rounding
from torchrepro_minify.probe.numerics.compare import Mismatch, moved_by_other_draws
from torchrepro_minify.probe.numerics.facts import Operand
from torchrepro_minify.probe.numerics.sides import Call
from torchrepro_minify.probe.numerics.twin import Twin

_PROOFS = 3
"""Checks that cost two more runs each. Behind weights that start at zero, no draw matters in the first."""


class SharedDraws:
    def __init__(self, twin: Twin, is_inductor: bool) -> None:
        self._twin, self._is_inductor = twin, is_inductor
        self._rounding, self._seeds, self._proofs = ROUNDINGS[0], 0, 0
        self._proven: set[Operand] = set()
        """Results that have agreed though they hang on the draws. Other draws explain no later gap in them."""

    def given_to(self, eager: Function, call: Call, rounding: Rounding | None = None) -> Alike:
        alike = Alike(eager, call, self._is_inductor, rounding or self._rounding)
        self._seeds = alike.count_seeds(self._seeds)
        return alike

    def mismatches(self, call: Call, eager: Function, compiled: Function) -> list[Mismatch] | None:
        """None if eager turns out not to get the same draws."""
        tried = []
        for rounding in dict.fromkeys([self._rounding, *ROUNDINGS]):
            alike = self.given_to(eager, call, rounding)
            if not (found := self._twin.compare(call, alike, compiled).mismatches):
                self._rounding, self._proofs = rounding, self._proofs + 1
                if self._proofs <= _PROOFS:
                    self._proven |= moved_by_other_draws(call, alike)
                return []
            tried.append((found, alike))
            if not alike.has_met_16_bits:
                break
        found, alike = tried[0]
        doubtful = [item for item in found if item.difference.may_be_random]
        is_proven = not doubtful or any(self._proven.intersection(item.operands) for item in doubtful)
        return found if is_proven or alike.is_so(compiled) else None
