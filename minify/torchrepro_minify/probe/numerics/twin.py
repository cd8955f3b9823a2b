"""A compiled graph with its eager double. The shadow run and the watch both compare through it, at their own times."""

import math
from collections.abc import Sequence
from typing import Any

from ...judge.errors import is_out_of_memory
from ...wire.differences import Difference
from ..internals import graphs, running, traits
from ..internals.effects import effects_of
from ..internals.hooks import Function
from ..internals.outside import Opened, twin_of
from ..printing.capture import ambient_contexts
from .clones import clone_arguments
from .compare import Comparison, Explained, compare
from .sides import Call


def is_no_duty(error: BaseException) -> bool:
    """Compiled code may do what eager has no kernel or no room for."""
    return isinstance(error, NotImplementedError) or is_out_of_memory(error)


class Twin:
    def __init__(
        self,
        module: Any,
        inputs: Sequence[Any],
        arguments: dict[str, Any],
        lent_from: int,
        opened: Opened | None = None,
    ) -> None:
        """Made before the compiler has had the graph, which it rewrites. `arguments` are those of `torch.compile`.

        An input of `lent_from` bytes or more is not copied, if the graph is proven not to write to it.
        """
        self.compiled: Function = module.forward
        self.eager = opened.twin if opened else twin_of(module)
        self.passed = len(inputs)
        self.held = [graphs.attribute(module, node) for node in graphs.attribute_nodes(module)]
        """Tensors that the graph holds. Eager takes them after those that Dynamo passes."""
        self.effects = effects_of(module, opened, self.eager)
        self.is_random = traits.of_all(module).draws
        self.is_replayed = running.uses_cuda_graphs(arguments) and any(getattr(v, "is_cuda", False) for v in inputs)
        self.contexts = ambient_contexts()
        self._lent_from = lent_from
        self._explained = Explained()

    def copies(self, arguments: Sequence[Any]) -> list[Any]:
        """As they are now, whatever a run of the graph then does to them."""
        return clone_arguments(arguments, self.effects.at_risk, self._lent_from)

    def call(self, copies: Sequence[Any], **more: Any) -> Call:
        effects = self.effects
        return Call(copies, effects.at_risk, self.passed, written=effects.written, shared_from=self._lent_from, **more)

    def compare(self, call: Call, eager: Function, compiled: Function, draws_alike: bool = True) -> Comparison:
        """What rounding has explained in earlier calls needs no runs again."""
        return compare(call, eager, compiled, draws_alike, self._explained)

    def owed_error(self, call: Call, error: BaseException) -> Difference | None:
        """What it is if compiled code does not raise where eager has raised this. None if it need not."""
        if is_no_duty(error) or not call.raises(traits.without_dead_code(self.eager)):
            return None
        name, first_line = type(error).__name__, str(error).partition("\n")[0][:200]
        return Difference("error", f"eager raises {name} ({first_line})", math.inf, eager_raises=name)
