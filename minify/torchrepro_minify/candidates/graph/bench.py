"""Runs programs: in eager to record their values, and compiled to look for the failure."""

from torchrepro_minify.diagnose.finding import Failure
from torchrepro_minify.candidates.graph.data import DataStore
from torchrepro_minify.candidates.graph.edits import ranged
from torchrepro_minify.candidates.graph.program import Program, Tensor, Value, Values, value_from
from torchrepro_minify.candidates.graph.render import Renderer
from torchrepro_minify.wire.plan import Plan
from torchrepro_minify.reduce.oracles import ORACLES
from torchrepro_minify.search.prober import EAGER, Evidence, Prober
from torchrepro_minify.runtime.run import Record


class Bench:
    def __init__(self, prober: Prober, failure: Failure) -> None:
        self.prober, self.failure = prober, failure
        self.store = DataStore(prober.interpreter.values)

    def values(self, program: Program) -> Values | None:
        """None if the program fails in eager."""
        text = Renderer(program, self.store).for_probe(noting=True)
        result = self.prober.eager(text, Plan(task="record", env=EAGER)).result
        return [{name: self._value(v) for name, v in call.items()} for call in result["calls"]] if result else None

    def _value(self, record: Record) -> Value:
        """A search of costly probes may end before it tries other values, and such faults hardly depend on them."""
        value = value_from(record)
        return ranged(value) if isinstance(value, Tensor) and self.failure.kind in ("hang", "slow", "memory") else value

    def mismatches(self, program: Program) -> list[Record]:
        renderer = Renderer(program, self.store)
        if not self.prober.eager(renderer.repro(self.failure)).passed:
            return []
        is_single = len(program.calls) == 1
        dynamic = [value.dynamic if isinstance(value, Tensor) and is_single else () for value in program.calls[-1]]
        details = {"outputs": len(program.outputs), "backward": program.backward, "dynamic": dynamic}
        result = self.prober.compiled(renderer.for_probe(noting=False), Plan(task="compare", details=details)).result
        return [item for item in result["mismatches"] if not item["may_be_random"]] if result else []

    def check(self, program: Program) -> Evidence | None:
        if not program.steps:
            return None
        if self.failure.kind != "accuracy":
            return ORACLES[self.failure.kind](
                self.prober, self.failure, Renderer(program, self.store).repro(self.failure)
            )
        # A wrong value that is written in place shows as either, depending on what is returned.
        alike = {"value", "mutation"} if self.failure.channel in ("value", "mutation") else {self.failure.channel}
        same = [item for item in self.mismatches(program) if item["channel"] in alike]
        same.sort(key=lambda item: item["channel"] != self.failure.channel)
        return Evidence(program.ops, mismatch=same[0]) if same else None
