"""The time that a compiled call spends in Python after each of its graphs, which is what a graph break costs."""

from collections import defaultdict
from time import perf_counter


class Pauses:
    def __init__(self) -> None:
        self._seconds: dict[int, float] = defaultdict(float)
        self._after: tuple[int, float] | None = None

    def begin(self, graph: int) -> None:
        self._after = graph, perf_counter()

    def end(self) -> None:
        if self._after:
            self._seconds[self._after[0]] += perf_counter() - self._after[1]
        self._after = None

    def taken(self) -> dict[int, float]:
        """By graph, since this was last asked."""
        self.end()
        seconds, self._seconds = self._seconds, defaultdict(float)
        return dict(seconds)
