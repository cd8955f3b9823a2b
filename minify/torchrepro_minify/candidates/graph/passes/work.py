"""What a pass is given."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from torchrepro_minify.candidates.graph.data import DataStore
from torchrepro_minify.candidates.graph.program import Program, Values
from torchrepro_minify.search.loop import Search
from torchrepro_minify.search.prober import Evidence


@dataclass(frozen=True)
class Work:
    search: Search[Program, Evidence]
    record: Callable[[Program], Values | None]
    store: DataStore

    @property
    def best(self) -> Program:
        return self.search.best

    @property
    def values(self) -> Values:
        return self.record(self.best) or [{} for _ in self.best.calls]

    def bind(self, reduce: "Pass") -> Callable[[], None]:
        return partial(reduce, self)


Pass = Callable[[Work], None]
