"""Owns the best candidate, the size ordering, the cache and the stopping."""

import contextlib
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Generic, Protocol, TypeVar

from torchrepro_minify.search.lanes import UnwantedError, up_to_the_first


class Candidate(Hashable, Protocol):
    @property
    def size(self) -> tuple[float, ...]:
        """Progress means a smaller size, and nothing else."""


C = TypeVar("C", bound=Candidate)
E = TypeVar("E")
Pass = Callable[[], None]
_UNCONFIRMED_ASKS = 24
"""The work that going back may undo."""


class OutOfTimeError(Exception):
    """An oracle raises this to end the search, which then keeps what it has."""


class _WentBackError(Exception):
    """Ends a pass whose best candidate the whole test has refused."""


def midpoints(start: int, end: int) -> Iterator[int]:
    """The way that a bisection takes for as long as it misses."""
    while abs(end - start) > 1:
        yield (start := (start + end) // 2)


def _raise(error: Exception) -> None:
    raise error


@contextlib.contextmanager
def surviving(on_slip: Callable[[Exception], None]) -> Iterator[None]:
    """An error of ours ends only the block. What the job has found so far is worth more than that block's work."""
    try:
        yield
    except (OutOfTimeError, UnwantedError, _WentBackError):
        raise
    except Exception as error:
        on_slip(error)


class Search(Generic[C, E]):
    def __init__(
        self,
        first: C,
        evidence: E,
        oracle: Callable[[C], E | None],
        on_best: Callable[[C, E], None] = lambda _candidate, _evidence: None,
        workers: int = 1,
        confirm: Callable[[C], E | None] | None = None,
        on_slip: Callable[[Exception], None] = _raise,
    ) -> None:
        """`oracle` returns evidence of the same failure, or None. `first` is known to have that failure.

        With `confirm`, the whole test, `oracle` may be only its first part. Most candidates that pass the first part
        pass the rest, and all but the last are thrown away. So the rest is asked now and then, and at the end. If it
        refuses one, the search goes back, and from there on asks the whole test of every candidate.

        `on_slip` is given the error of a pass or an edit that raises, which then counts as a bad candidate.
        """
        self._on_slip = on_slip
        self.history = [(first, evidence)]
        self._oracle, self._on_best, self._workers, self._confirm = oracle, on_best, workers, confirm
        self._known: dict[C, E | None] = {first: evidence}
        self._confirmed: dict[C, E | None] = {first: evidence}
        self._asked: set[C] = set()
        self._asked_when_settled = 0
        on_best(first, evidence)

    @property
    def best(self) -> C:
        return self.history[-1][0]

    @property
    def evidence(self) -> E:
        return self.history[-1][1]

    def ask(self, candidate: C) -> E | None:
        """The oracle's answer, with no effect on the best candidate."""
        if candidate not in self._known:
            self._known[candidate] = self._oracle(candidate)
        return self._known[candidate]

    def confirmed(self, candidate: C) -> E | None:
        """The answer of the whole test."""
        if candidate not in self._confirmed:
            self._confirmed[candidate] = (self._confirm or self.ask)(candidate)
        return self._confirmed[candidate]

    def attempt(self, candidate: C | None) -> bool:
        return self.first([candidate]) is not None

    def _up_to_the_first(
        self, candidates: Iterable[tuple[int, C]], ask: Callable[[C], E | None]
    ) -> list[tuple[int, C, E | None]]:
        """Each keeps the number that it came with."""
        answers = up_to_the_first(candidates, lambda item: ask(item[1]), self._workers)
        self._asked |= {candidate for (_, candidate), _ in answers if candidate in self._known}
        return [(number, candidate, evidence) for (number, candidate), evidence in answers]

    def first(self, candidates: Iterable[C | None]) -> int | None:
        """Adopt the first that is smaller and fails, and return its position."""
        size = self.best.size
        smaller = ((i, c) for i, c in enumerate(candidates) if c is not None and c.size < size)
        for position, candidate, evidence in self._up_to_the_first(smaller, self.ask):
            if evidence is not None:
                self._adopt(candidate, evidence)
                return position
        return None

    def _adopt(self, candidate: C, evidence: E) -> None:
        self.history.append((candidate, evidence))
        self._on_best(candidate, evidence)

    def sweep(self, edits: Callable[[C], Sequence[Callable[[], C | None]]]) -> None:
        """Try each edit of the best candidate in turn. After a success, go on from the same place in the new list."""
        start = 0
        while (found := self.first(map(self._made_by, edits(self.best)[start:]))) is not None:
            start += found

    def _made_by(self, edit: Callable[[], C | None]) -> C | None:
        with surviving(self._on_slip):
            return edit()
        return None

    def settle(self) -> bool:
        """Whether the best candidate passes the whole test. If not, an earlier one that does takes its place."""
        self._asked_when_settled = len(self._asked)
        if self.confirmed(self.best) is not None:
            self._keep_confirmed()
            return True
        low, high = self._last_confirmed(), len(self.history) - 1
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if self.confirmed(self.history[middle][0]) is None else (middle, high)
        self._keep_confirmed()
        self._known = {candidate: None for candidate, found in self._known.items() if found is None} | self._confirmed
        self._oracle, self._confirm = self._confirm or self._oracle, None
        return False

    def conclude(self) -> None:
        """Leave a best candidate that has passed the whole test, however the search ended."""
        try:
            self.settle()
        except OutOfTimeError:
            self._keep_confirmed()

    def _last_confirmed(self) -> int:
        return max(i for i, (candidate, _) in enumerate(self.history) if self._confirmed.get(candidate) is not None)

    def _keep_confirmed(self) -> None:
        position, announced = self._last_confirmed(), self.history[-1]
        candidate = self.history[position][0]
        evidence = self._confirmed[candidate]
        assert evidence is not None
        self.history[position:] = [(candidate, evidence)]
        if self.history[-1] != announced:
            self._on_best(candidate, evidence)

    def _passes(self, opening: Sequence[Pass], repeated: Sequence[Pass]) -> Iterator[Pass]:
        yield from opening
        idle = 0
        for reduce in itertools.cycle(repeated):
            before = len(self.history)
            yield reduce
            idle = idle + 1 if len(self.history) == before else 0
            if idle == len(repeated):
                return

    def _settle_if_due(self) -> None:
        if len(self._asked) - self._asked_when_settled >= _UNCONFIRMED_ASKS and not self.settle():
            raise _WentBackError

    def _reduce(self, opening: Sequence[Pass], repeated: Sequence[Pass]) -> bool:
        """False if the search had to go back."""
        with contextlib.suppress(_WentBackError):
            for reduce in self._passes(opening, repeated):
                with surviving(self._on_slip):
                    reduce()
                self._settle_if_due()
            return self.settle()
        return False

    def run(self, opening: Sequence[Pass], repeated: Sequence[Pass]) -> bool:
        """Run the opening passes once and the others until none helps. False if time ran out first."""
        try:
            if not self._reduce(opening, repeated):
                self._reduce(opening, repeated)
        except OutOfTimeError:
            return False
        return True
