"""Runs programs in eager, to record what their variables hold."""

from collections.abc import Callable
from dataclasses import dataclass

from torchrepro_minify.candidates.graph.data import DataStore
from torchrepro_minify.candidates.graph.edits import ranged
from torchrepro_minify.candidates.graph.program import Program, Tensor, Value, Values, value_from
from torchrepro_minify.candidates.graph.render import GraphSketch
from torchrepro_minify.candidates.sketch import Sketch
from torchrepro_minify.search.prober import EAGER, Prober
from torchrepro_minify.wire.graphs import StoredValue
from torchrepro_minify.wire.plan import Plan
from torchrepro_minify.wire.records import Variables


@dataclass(frozen=True)
class Bench:
    prober: Prober
    sketcher: Callable[[Program, DataStore, bool], Sketch]
    """The front end's."""
    keeps_data: bool = True
    eager_raises: bool = False
    """The fault is that only eager raises, so a program's values end where it does."""

    @property
    def store(self) -> DataStore:
        return DataStore(self.prober.interpreter.values)

    def sketch(self, program: Program, final: bool = False) -> Sketch:
        return self.sketcher(program, self.store, final)

    def values(self, program: Program) -> Values | None:
        """None if the program fails in eager."""
        text = GraphSketch(program, self.store, keeps_names=True).noting()
        found = self.prober.eager(text, Plan(task="variables", env=EAGER)).first(Variables)
        if found is None or found.raised != self.eager_raises:
            return None
        return [{name: self._value(value) for name, value in call.items()} for call in found.calls]

    def _value(self, stored: StoredValue) -> Value:
        value = value_from(stored)
        return ranged(value) if isinstance(value, Tensor) and not self.keeps_data else value
