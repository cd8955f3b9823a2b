"""The shadow run: Dynamo's graphs run eagerly and carry the script on, while the compiled ones run beside them.

Errors never accumulate this way, so chaotic training raises no alarm, and the first mismatch is the capture.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from .capture import ambient_contexts
from .internals import collectives, graphs, settings
from .internals.hooks import Function
from .journal import Journal
from .numerics.clones import clone_arguments
from .numerics.compare import compare
from .numerics.sides import Call
from .plan import Plan
from .recorder import Graph, Recorder
from .tensors import Keeper

_ALWAYS_CHECKED_RUNS = 300


@dataclass
class _Pair:
    graph: Graph
    eager: Function
    compiled: Function
    carrier: Function
    """What the script goes on with: `eager`, but with the real collectives where that has stand-ins."""
    passed: int
    """How many of the arguments Dynamo passes. The rest are tensors that the graph holds."""
    mutated: set[int]
    contexts: list[str]
    numbers: set[tuple[Any, ...]] = field(default_factory=set)
    suspected: bool = False
    broken: bool = False


def _taking_copies(compiled: Function, held: list[Any], passed: int, mutated: set[int]) -> Function:
    """Compiled code writes to the tensors that its graph holds, so those lend it their memory for one call."""

    def run(*args: Any) -> Any:
        written = [(real, args[i], real.data.clone()) for i, real in enumerate(held, passed) if i in mutated]
        for real, copy, _ in written:
            real.data.copy_(copy.data)
        try:
            return compiled(*args[:passed])
        finally:
            for real, copy, _ in written:
                copy.data.copy_(real.data)
            for real, _, saved in written:
                real.data.copy_(saved)

    return run


class ShadowRecorder(Recorder):
    def __init__(self, plan: Plan, journal: Journal) -> None:
        super().__init__(plan, journal)
        self._waiting: list[tuple[_Pair, Call, int, set[int]]] = []
        self._with_collectives: Function | None = None

    def on_graph(self, module: Any, inputs: list[Any], proceed: Callable[[], Function]) -> Function:
        self._with_collectives = None
        if collectives.talks_to_other_ranks(module):
            self.journal.write("unchecked", reason="its exchanges with other ranks cannot run twice")
            self.on_note("collectives")
            self._with_collectives = graphs.eager_twin(module)
            collectives.make_local(module)
        return super().on_graph(module, inputs, proceed)

    def keep(self, graph: Graph, arguments: Any, keeper: Keeper) -> None:
        """Only a mismatch needs data; from a compilation, the sizes and numbers are enough."""
        super().keep(graph, arguments, Keeper(self.plan.values, 0) if keeper is self.keeper else keeper)

    def compile_graph(self, graph: Graph, module: Any, inputs: list[Any], proceed: Callable[[], Function]) -> Function:
        eager, mutated = graphs.eager_twin(module), graphs.mutated_inputs(module)
        held = [graphs.attribute(module, node) for node in graphs.attribute_nodes(module)]
        carrier = self._with_collectives or eager
        if collectives.talks_to_other_ranks(module):
            return lambda *args: carrier(*args, *held)
        is_random = graphs.draws_random_numbers(module)
        if is_random:
            self.on_note("random")
        if any(getattr(graphs.example(n), "dtype", 0) in (torch.float16, torch.bfloat16) for n in module.graph.nodes):
            self.on_note("half")
        # This setting skips a compiler pass, and so would hide that pass's faults in graphs that do not need it.
        with settings.comparable_randomness() if is_random else contextlib.nullcontext():
            compiled = _taking_copies(proceed(), held, len(inputs), mutated)
        pair = _Pair(graph, eager, compiled, carrier, len(inputs), mutated, ambient_contexts())
        return lambda *args: self._run_both(pair, (*args, *held))

    def _is_due(self, pair: _Pair, args: Any) -> bool:
        numbers = tuple(_number(value) for value in args)
        is_new = numbers not in pair.numbers
        pair.numbers.add(numbers)
        run = pair.graph.runs
        return not pair.broken and (is_new or run < _ALWAYS_CHECKED_RUNS or run % (run // 50) == 0)

    def _run_both(self, pair: _Pair, args: Any) -> Any:
        if not self._is_due(pair, args):
            return pair.carrier(*args)
        call = Call(clone_arguments(args, pair.mutated), pair.mutated, tracked=pair.passed)
        self._check(pair, call, self.call)
        outputs = pair.carrier(*args)
        reached: set[int] = set()
        for position, output in enumerate(graphs.leaves(outputs)):
            if getattr(output, "grad_fn", None) is not None:
                output.register_hook(lambda _gradient, position=position: reached.add(position))
        if any(getattr(output, "requires_grad", False) for output in graphs.leaves(outputs)):
            self._waiting = [*self._waiting[-63:], (pair, call, self.call, reached)]
        return outputs

    def on_backward(self, proceed: Callable[[], Any]) -> Any:
        result = super().on_backward(proceed)
        if not getattr(self._inside, "call", False):
            self._check_gradients()
        return result

    def before_call(self) -> None:
        self._check_gradients()
        super().before_call()

    def finish(self) -> None:
        self._check_gradients()
        super().finish()

    def _check_gradients(self) -> None:
        """Only for the outputs that the script has really differentiated."""
        due = [entry for entry in self._waiting if entry[3]]
        self._waiting = [entry for entry in self._waiting if not entry[3]]
        was_inside, self._inside.call = getattr(self._inside, "call", False), True
        for pair, call, number, reached in due:
            call.differentiated = sorted(reached)
            with contextlib.ExitStack() as stack:
                for block in ("torch.enable_grad()", *pair.contexts):
                    stack.enter_context(eval(block, {"torch": torch}))
                self._check(pair, call, number)
        self._inside.call = was_inside

    def _check(self, pair: _Pair, call: Call, number: int) -> None:
        try:
            found = compare(call, pair.eager, pair.compiled)
        except Exception as error:  # Copies are not the real arguments, so this proves nothing against the compiler.
            pair.broken = True
            self.journal.write("unchecked", reason=f"{type(error).__name__}: {error}"[:300])
            return
        self.journal.write("compared", call=number, error=found.error, noise=found.noise, excuses=sorted(found.excuses))
        certain = [mismatch for mismatch in found.mismatches if not mismatch["may_be_random"]]
        if certain or (found.mismatches and not pair.suspected):
            pair.suspected = True
            self.keep(pair.graph, call.arguments, Keeper(self.plan.values))
            place = {"graph": pair.graph.number, "run": pair.graph.runs, "call": number}
            mismatch = (certain or found.mismatches)[0]
            self.journal.write("mismatch", mismatch=mismatch, differentiated=list(call.differentiated), **place)
        if certain:
            self.journal.stop("mismatch")


def _number(value: Any) -> Any:
    """Dynamo passes a Python float as a float64 tensor with no dimensions."""
    if isinstance(value, torch.Tensor):
        return value.item() if value.dim() == 0 and value.dtype == torch.float64 and value.is_cpu else None
    return value if isinstance(value, int | float) else None
