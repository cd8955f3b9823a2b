"""What a pass is given."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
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
    _tried: set[Hashable] = field(default_factory=set)

    @property
    def best(self) -> Program:
        return self.search.best

    @property
    def values(self) -> Values:
        return self.record(self.best) or [{} for _ in self.best.calls]

    def is_first_try(self, what: str) -> bool:
        """Of these very ops. A dtype, a layout or a size that they needed once is not worth another kernel's build."""
        program = self.best
        key = what, tuple(step.op for step in program.steps), program.outputs, program.backward, len(program.calls)
        is_new = key not in self._tried
        self._tried.add(key)
        return is_new

    def bind(self, reduce: "Pass") -> Callable[[], None]:
        return partial(reduce, self)


Pass = Callable[[Work], None]
