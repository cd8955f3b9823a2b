"""One graph, kept so that the controller can make a candidate of it."""

import contextlib
from collections.abc import Collection
from typing import Any

import torch

from .internals import graphs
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
        self, module: Any, scope: dict[str, Any], earlier: list["Capture"], own_operators: Collection[str] = ()
    ) -> None:
        """`earlier` are the graphs that this frame had before its guards failed."""
        self._printed = Printer(module, own_operators)
        self._contexts = ambient_contexts()
        self._held = [graphs.attribute(module, node) for node in graphs.attribute_nodes(module)]
        self._count = len(graphs.input_nodes(module))
        self._scope = scope
        self._earlier = earlier
        self._first_values: dict[str, dict[str, Any]] = {}

    def describe(self, arguments: Any, keeper: Keeper) -> dict[str, Any] | None:
        """The graph with these arguments, or None if one of them is more than strided memory."""
        arguments = arguments if len(arguments) == self._count else [*arguments, *self._held]
        inputs = []
        for given in self._printed.inputs:
            if "stand_in" in given:
                inputs.append({"name": given["name"], **given["stand_in"]})
                continue
            value = arguments[given["position"]]
            if graphs.is_fake(value):  # DDP compiles each bucket's part of a graph on tensors that have no data.
                inputs.append({"name": given["name"], "dynamic": given["dynamic"], **layout(value), "low": 0})
                continue
            if isinstance(value, torch.Tensor) and not graphs.is_plain_tensor(value):
                return None
            described = keeper.describe(value.item() if given["number"] else value)
            self._first_values.setdefault(given["source"], described)
            inputs.append({"name": given["name"], "dynamic": given["dynamic"], **described})
        return {
            "calls": [*(self._as_called_in(capture, inputs) for capture in self._earlier[-3:]), inputs],
            "steps": self._printed.steps,
            "outputs": self._printed.outputs,
            "contexts": self._contexts,
            "approximated": self._printed.approximated,
        }

    def _as_called_in(self, earlier: "Capture", inputs: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """This graph's inputs, with the sizes and numbers that an earlier compilation saw."""
        call = []
        for given, now in zip(self._printed.inputs, inputs, strict=True):
            then = earlier._first_values.get(given.get("source", ""), now)
            if then is now and "literal" in now:
                with contextlib.suppress(Exception):  # The earlier graph had this number built in.
                    expression = given["source"].removeprefix("___as_tensor")
                    then = Keeper("").describe(eval(expression, dict(earlier._scope)), with_data=False)
            same = then.get("shape") == now.get("shape") and "literal" not in now
            call.append(now if same or ("literal" in then) != ("literal" in now) else {**now, **then})
        return call
