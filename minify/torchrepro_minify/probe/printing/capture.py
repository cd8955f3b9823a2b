"""One graph, kept so that the controller can make a candidate of it."""

import contextlib
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import torch

from ...wire.graphs import StoredGraph, StoredValue
from ..internals import graphs
from .printer import Printer
from .tensors import Keeper, layout


def ambient_contexts() -> list[str]:
    """The `with` blocks that are open now."""
    blocks = []
    if torch.is_inference_mode_enabled():
        blocks.append("torch.inference_mode()")
    elif not torch.is_grad_enabled():
        blocks.append("torch.no_grad()")
    for device in ("cpu", "cuda"):
        if torch.is_autocast_enabled(device):
            blocks.append(f'torch.autocast("{device}", dtype={torch.get_autocast_dtype(device)})')
    return blocks


class Capture:
    def __init__(
        self,
        module: Any,
        scope: dict[str, Any],
        earlier: list["Capture"],
        own_operators: Collection[str] = (),
        flattens: bool = True,
        contexts: list[str] | None = None,
    ) -> None:
        """`earlier` are the graphs that this frame had before its guards failed.

        Flattening runs the graph's Python once more, on tensors with no data.
        """
        self._printed = Printer(module, own_operators)
        self._faithful = Printer(module, own_operators, inlines=False) if self._printed.has_inlined else None
        self._twin = graphs.eager_twin(module) if flattens and graphs.has_transforms(module) else None
        self._own_operators = own_operators
        self._contexts = ambient_contexts() if contexts is None else contexts
        self._held = [graphs.attribute(module, node) for node in graphs.attribute_nodes(module)]
        self._count = len(graphs.input_nodes(module))
        self._scope = scope
        self._earlier = earlier
        self._first_values: dict[str, StoredValue] = {}

    def describe(self, arguments: Any, keeper: Keeper, buffers: Collection[int] = ()) -> StoredGraph | None:
        """The graph with these arguments, or None if one of them is more than strided memory."""
        arguments = arguments if len(arguments) == self._count else [*arguments, *self._held]
        if self._twin is not None:
            with contextlib.suppress(Exception):  # The transforms' results then become inputs.
                flat = graphs.as_operators(torch.fx.Interpreter(self._twin).run, arguments)
                return Capture(flat, {}, [], self._own_operators, contexts=self._contexts).describe(arguments, keeper)
        printed, inputs = self._printed, []
        for given in printed.inputs:
            if given.stand_in:
                described = given.stand_in
            elif graphs.is_fake(value := arguments[given.position]):
                described = replace(layout(value), low=0)  # DDP compiles each bucket's part on tensors with no data.
            elif isinstance(value, torch.Tensor) and not (
                graphs.is_plain_tensor(value) and graphs.tangent(value) is None
            ):
                return None
            else:
                described = keeper.describe(value.item() if given.is_number else value)
                self._first_values.setdefault(given.source, described)
            inputs.append(replace(described, name=given.name, dynamic=given.dynamic, buffer=given.position in buffers))
        calls = [*(self._as_called_in(capture, inputs) for capture in self._earlier[-3:]), inputs]
        graph = StoredGraph(
            calls, printed.steps, printed.outputs, self._contexts, printed.approximated, printed.classes
        )
        if (kept := self._faithful) is None or kept.approximated:
            return graph
        own = [
            [value for value, given in zip(call, printed.inputs, strict=True) if not given.stand_in] for call in calls
        ]
        return replace(graph, faithful=StoredGraph(own, kept.steps, kept.outputs, self._contexts, [], kept.classes))

    def _as_called_in(self, earlier: "Capture", inputs: list[StoredValue]) -> list[StoredValue]:
        """This graph's inputs, with the sizes and numbers that an earlier compilation saw."""
        call = []
        for given, now in zip(self._printed.inputs, inputs, strict=True):
            then = earlier._first_values.get(given.source, now)
            if then is now and now.literal:
                with contextlib.suppress(Exception):  # The earlier graph had this number built in.
                    number = eval(given.source.removeprefix("___as_tensor"), dict(earlier._scope))
                    then = now if isinstance(number, torch.Tensor) else Keeper("").describe(number)
            differs = bool(then.literal) if now.literal else not then.literal and then.shape != now.shape
            call.append(replace(then, name=now.name, dynamic=now.dynamic) if differs else now)
        return call
