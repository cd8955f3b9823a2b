"""Owns the best candidate, the size ordering, the cache and the stopping."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, Protocol, TypeVar


class Candidate(Hashable, Protocol):
    @property
    def size(self) -> tuple[float, ...]:
        """Progress means a smaller size, and nothing else."""


C = TypeVar("C", bound=Candidate)
E = TypeVar("E")


class OutOfTimeError(Exception):
    """An oracle raises this to end the search, which then keeps what it has."""


class Search(Generic[C, E]):
    def __init__(
        self,
        first: C,
        evidence: E,
        oracle: Callable[[C], E | None],
        on_best: Callable[[C, E], None] = lambda _candidate, _evidence: None,
        workers: int = 1,
    ) -> None:
        """`oracle` returns evidence of the same failure, or None. `first` is known to have that failure."""
        self.history = [(first, evidence)]
        self._oracle, self._on_best, self._workers = oracle, on_best, workers
        self._known: dict[C, E | None] = {first: evidence}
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

    def attempt(self, candidate: C | None) -> bool:
        return self.first([candidate]) is not None

    def first(self, candidates: Iterable[C | None]) -> int | None:
        """Adopt the first that is smaller and fails, and return its position.

        Several are probed at once where there are cores for it. The earliest still wins, so the result is the same.
        """
        size = self.best.size
        smaller = ((i, c) for i, c in enumerate(candidates) if c is not None and c.size < size)
        while batch := list(itertools.islice(smaller, self._workers)):
            if len(batch) > 1:
                with ThreadPoolExecutor(len(batch)) as pool:
                    list(pool.map(self.ask, dict.fromkeys(candidate for _, candidate in batch)))
            for position, candidate in batch:
                if (evidence := self.ask(candidate)) is not None:
                    self.history.append((candidate, evidence))
                    self._on_best(candidate, evidence)
                    return position
        return None

    def sweep(self, edits: Callable[[C], Sequence[Callable[[], C | None]]]) -> None:
        """Try each edit of the best candidate in turn. After a success, go on from the same place in the new list."""
        start = 0
        while (found := self.first(edit() for edit in edits(self.best)[start:])) is not None:
            start += found

    def run(self, opening: Sequence[Callable[[], None]], repeated: Sequence[Callable[[], None]]) -> bool:
        """Run the opening passes once and the others until none helps. False if time ran out first."""
        try:
            for reduce in opening:
                reduce()
            idle = 0
            for reduce in itertools.cycle(repeated):
                before = len(self.history)
                reduce()
                idle = idle + 1 if len(self.history) == before else 0
                if idle == len(repeated):
                    break
        except OutOfTimeError:
            return False
        return True
