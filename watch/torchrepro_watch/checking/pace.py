"""Which calls are compared with eager: those that are new, and a sample of the rest."""

import math
import random
from time import perf_counter

_MAX_EXACT = 64
_MOST_BORROWED = 2
"""Checks that jumps may take ahead of their time."""
_ALWAYS_LENT = 1.0
"""Seconds, where that is more. Compiling has cost the run many times as much."""
_USED, _AT_LEAST = 0.45, 0.15
"""Of the allowed overhead: what the watch aims at in all, and what samples get even where routine takes the rest.

It cannot time all that it costs: the script's next step finds the processor's caches cold.
"""


def _kind(number: float) -> tuple[object, ...]:
    if isinstance(number, int):
        return number.bit_length(), number < 0, number % 16 == 0
    return (math.frexp(number)[1] // 2, number < 0, number == 0) if math.isfinite(number) else (repr(number),)


class Novelty:
    """A step count or a learning rate is new in every call, so after a while only a new kind of number counts."""

    def __init__(self) -> None:
        self._exact: set[tuple[float, ...]] = set()
        self._kinds: set[tuple[object, ...]] = set()
        self.is_coarse = False

    def is_new(self, numbers: tuple[float, ...]) -> bool:
        if numbers in self._exact:
            return False
        known = len(self._kinds)
        self._kinds.update((position, *_kind(number)) for position, number in enumerate(numbers))
        if len(self._exact) < _MAX_EXACT:
            self._exact.add(numbers)
            return True
        self.is_coarse = True
        return len(self._kinds) > known


class Pace:
    """A sample is due once the run has gone on long enough to pay for the checks so far."""

    def __init__(self, overhead: float) -> None:
        self._overhead, self._since = overhead, perf_counter()
        self._owed = self._routine = self._last = self._own = 0.0
        self._has_borrowed = False
        self._draws, self._to_skip = random.Random(0), 0

    def spend(self, seconds: float) -> None:
        self._routine += seconds

    @property
    def _debt(self) -> float:
        allowed = (perf_counter() - self._since) * self._overhead
        return self._owed - max(_USED * allowed - self._routine, _AT_LEAST * allowed)

    def pay_for_check(self, seconds: float) -> None:
        """Checks of new graphs and sizes are owed whatever they cost, so only a borrowed one adds to the debt."""
        carried = max(0.0, self._debt) if self._has_borrowed else 0.0
        self._since, self._owed, self._routine, self._last = perf_counter(), carried + seconds, 0.0, seconds
        self._own, self._has_borrowed = self._own if self._has_borrowed else seconds, False

    def can_borrow(self, is_stark: bool) -> bool:
        """For a check that is wanted now. The next sample then comes that much later."""
        most = math.inf if is_stark else self._own + max(_MOST_BORROWED * self._last, _ALWAYS_LENT)
        self._has_borrowed = self._overhead >= 1 or (self._overhead > 0 and self._debt <= most)
        return self._has_borrowed

    def is_due(self, graphs: int) -> bool:
        """Some runs are skipped at random, or the graph after the step's longest pause would get every sample."""
        if self._overhead >= 1:
            return True
        if not self._overhead or self._debt > 0:
            return False
        self._to_skip -= 1
        if self._to_skip >= 0:
            return False
        self._to_skip = self._draws.randrange(max(1, graphs))
        self.pay_for_check(self._last)
        return True
