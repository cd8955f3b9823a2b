"""A search that makes several edits for each probe, where a cheap screen tells which of them might hold."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, Self, TypeVar

from torchrepro_minify.search.edits import Edit
from torchrepro_minify.search.loop import Candidate, Search, midpoints


class Editable(Candidate, Protocol):
    def edit_to(self, other: Self) -> Edit | None: ...
    def merged(self, base: Self, other: Self) -> Self | None: ...


C = TypeVar("C", bound=Editable)
E = TypeVar("E")
Screened = TypeVar("Screened", contravariant=True)
_LONGEST_STRIDE = 16
_FADING = 0.85
"""What an edit's outcome counts for after each later one."""
_EVEN_ODDS = 0.69
"""A stride of this many expected misses holds half of the time, which is when a probe tells the most."""
_FORGOTTEN_AT = 0.6
"""An edit that was refused is tried again once the candidate has shrunk to this share of its size then."""


class Screen(Protocol[Screened]):
    def passes(self, base: Screened, candidate: Screened) -> bool:
        """True of every edit of `base` that keeps the failure, and of few others."""

    def learn(self, base: Screened, candidate: Screened) -> None:
        """This one has passed, and has lost the failure."""


class StridingSearch(Search[C, E]):
    def __init__(self, *args: Any, screen: Screen[C], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._screening = screen
        self._ahead: list[C] = []
        """Each is an edit of the one before it, and has not been probed."""
        self._refused: dict[Edit, float] = {}
        self._hits, self._lost = 4.0, 0.5

    @property
    def best(self) -> C:
        """Within a sweep, it may only have passed the screen."""
        return self._ahead[-1] if self._ahead else super().best

    @property
    def _stride(self) -> int:
        return max(1, min(_LONGEST_STRIDE, int(_EVEN_ODDS * (self._hits + self._lost) / (self._lost + 0.1))))

    def _count(self, holds: bool) -> None:
        self._hits, self._lost = _FADING * self._hits + holds, _FADING * self._lost + (not holds)

    def _screen(self, candidate: C) -> bool:
        return self._screening.passes(super().best, candidate)

    def ask(self, candidate: C) -> E | None:
        return super().ask(candidate) if self._screen(candidate) else None

    def _refuse(self, base: C, candidate: C) -> None:
        """What only the screen refuses is cheap to try again, and may run once other lines are gone."""
        if self._screen(candidate):
            self._count(False)
            self._screening.learn(base, candidate)
            if edit := base.edit_to(candidate):
                self._refused[edit] = base.size[0]

    def _is_worth_a_try(self, base: C, candidate: C) -> bool:
        if candidate.size >= base.size or self._known.get(candidate, True) is None:
            return False
        recent = (refused for refused, size in list(self._refused.items()) if base.size[0] > _FORGOTTEN_AT * size)
        return (edit := base.edit_to(candidate)) is None or not any(map(edit.repeats, recent))

    def _rebased(self, chain: Sequence[C]) -> Iterator[C]:
        """The edits that follow the first of the chain, made in the best candidate as far as they still fit."""
        last = super().best
        for base, other in itertools.pairwise(chain):
            if (merged := last.merged(base, other)) and merged.size < last.size and self._screen(merged):
                yield (last := merged)

    def _land(self) -> None:
        """Probe the last candidate ahead. If it has lost the failure, find the edit that did it, and keep the rest."""
        while chain := self._ahead:
            self._ahead, held, lost = [], 0, len(chain) + 1
            while lost - held > 1:
                counts = [len(chain), *midpoints(len(chain), held)] if lost > len(chain) else midpoints(lost, held)
                for count, candidate, evidence in self._up_to_the_first(((n, chain[n - 1]) for n in counts), self.ask):
                    if evidence is None:
                        lost = count
                        continue
                    self._adopt(candidate, evidence)
                    for _ in range(count - held):
                        self._count(True)
                    held = count
            if held < len(chain):
                self._refuse(self.best, chain[held])
                self._ahead = list(self._rebased(chain[held:]))
        self._settle_if_due()

    def _step(self, candidates: Iterable[C | None]) -> int | None:
        """Go ahead by the first candidate that might hold, and by those that were tried beside it and might too."""
        base = self.best
        tries = ((i, c) for i, c in enumerate(candidates) if c is not None and self._is_worth_a_try(base, c))
        while self._stride > 1 or self._ahead:
            if not (batch := dict(itertools.islice(tries, self._workers))):
                return None
            with ThreadPoolExecutor(len(batch)) as pool:
                holding = list(itertools.compress(batch, pool.map(self._screen, batch.values())))
            self._go_ahead(base, [batch[position] for position in holding])
            if self.best != base:
                return holding[0] if holding else next(iter(batch))
        return self._probe_each(tries)

    def _probe_each(self, tries: Iterable[tuple[int, C]]) -> int | None:
        """Where most edits miss, each is probed by itself."""
        base = self.best

        def ask(candidate: C) -> E | None:
            if (evidence := self.ask(candidate)) is None:
                self._refuse(base, candidate)
            return evidence

        for position, candidate, evidence in self._up_to_the_first(tries, ask):
            if evidence is not None:
                self._go_ahead(base, [candidate])
                return position
        return None

    def _go_ahead(self, base: C, candidates: list[C]) -> None:
        for candidate in candidates:
            merged = candidate if self.best == base else self.best.merged(base, candidate)
            if merged and merged.size < self.best.size and (merged is candidate or self._screen(merged)):
                self._ahead.append(merged)
        if len(self._ahead) >= self._stride:
            self._land()

    def sweep(self, edits: Callable[[C], Sequence[Callable[[], C | None]]]) -> None:
        start = 0
        try:
            while (found := self._step(map(self._made_by, edits(self.best)[start:]))) is not None:
                start += found
            self._land()
        finally:
            self._ahead = []
