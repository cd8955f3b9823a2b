"""What Dynamo leaves on the graphs that it hands to a backend."""

import copy
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils import _pytree

from ...wire.records import Frame, Stack
from .failures import node_stack

__all__ = ["node_stack"]

_OPERATOR_NAMESPACES = ("aten", "prims")
_ENTERS_A_LEVEL = re.compile("increment_nesting|enter_dual_level")


def example(node: Any) -> Any:
    return node.meta.get("example_value", node.meta.get("val"))


def source_name(node: Any) -> str:
    """Where an input came from, as an expression over the frame's locals `L` and globals `G`."""
    source = getattr(node.meta.get("grapharg"), "source", None)
    name = getattr(source, "name", None)
    return str(name() if callable(name) else name or node.name)


def is_wrapped_number(node: Any) -> bool:
    """Dynamo passes a NumPy array in the same way, and that stays a tensor."""
    is_wrapped = getattr(node.meta.get("grapharg"), "pass_arg_as_tensor", False)
    return bool(is_wrapped and not source_name(node).startswith("___from_numpy"))


def concrete(value: Any) -> Any:
    """A symbolic number's present value, read without adding a guard."""
    return value.node.hint if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool) else value


def break_reason(module: Any) -> tuple[str, Stack] | None:
    reason = getattr(module, "compile_subgraph_reason", None)
    if reason is None or not reason.graph_break:
        return None
    return str(reason.reason), [Frame(frame.filename, frame.lineno or 0) for frame in reason.user_stack]


def attribute_nodes(module: Any) -> list[Any]:
    """Tensors that the graph holds and is not passed, as it does the parameters of a compiled optimiser."""
    nodes = [node for node in module.graph.nodes if node.op == "get_attr"]
    return [node for node in nodes if isinstance(attribute(module, node), torch.Tensor)]


def attribute(module: Any, node: Any) -> Any:
    return operator.attrgetter(node.target)(module)


def all_nodes(module: Any) -> list[Any]:
    """Those of its bodies too."""
    return [node for part in module.modules() if isinstance(part, torch.fx.GraphModule) for node in part.graph.nodes]


def input_nodes(module: Any) -> list[Any]:
    """The placeholders, then the tensors that the graph holds."""
    return [node for node in module.graph.nodes if node.op == "placeholder"] + attribute_nodes(module)


def eager_twin(module: Any) -> Any:
    """A copy, safe from the compiler's passes, that takes all of `input_nodes` as arguments."""
    held = [attribute(module, node) for node in attribute_nodes(module)]
    twin = copy.deepcopy(module, {id(tensor): tensor for tensor in held})
    first = next(node for node in twin.graph.nodes if node.op != "placeholder")
    for node in attribute_nodes(twin):
        with twin.graph.inserting_before(first):
            node.replace_all_uses_with(twin.graph.placeholder(f"held_{node.name}"))
    twin.recompile()
    return twin


def detached_twin(module: Any) -> Any:
    """An eager twin that asks no checkpoint policy of the script's, and leaves no cast in autocast's cache."""
    twin = eager_twin(module)
    for part in (part for part in twin.modules() if isinstance(part, torch.fx.GraphModule)):
        part.meta.pop("_checkpoint_context_fn", None)
        for node in part.graph.nodes:
            if getattr(node.target, "__name__", "") == "_enter_autocast" and node.args[3:] == (True,):
                node.update_arg(3, False)
                part.recompile()
        # A lazy module's `forward` goes through `__call__`, which runs global hooks and prints each error.
        torch.fx._lazy_graph_module._LazyGraphModule.force_recompile(part)
    return twin


def has_transforms(module: Any) -> bool:
    """Dynamo leaves `vmap`, `grad` and their kin in the graph, as private calls that enter and leave a level."""
    return any(_ENTERS_A_LEVEL.search(getattr(node.target, "__name__", "")) for node in module.graph.nodes)


def as_operators(run: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """The ATen operators that a graph comes to, traced on tensors with no data. Its transforms are then gone."""
    from torch.fx.experimental.proxy_tensor import make_fx

    with torch._guards.tracing(None), torch.fx.traceback.preserve_node_meta():
        flat = make_fx(lambda *args: run(*args), tracing_mode="fake")(*map(concrete, arguments))
    flat.graph.eliminate_dead_code()
    return flat


def version(tensor: Any) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def is_higher_order(target: Any) -> bool:
    return isinstance(target, torch._ops.HigherOrderOperator)


def operator_name(target: Any) -> str | None:
    """`torch.ops.NAMESPACE.NAME` for a dispatcher operator, whoever registered it."""
    return f"torch.ops.{target}" if isinstance(target, torch._ops.OpOverload | torch._ops.OpOverloadPacket) else None


def is_foreign_operator(name: str) -> bool:
    return name.split(".")[2] not in _OPERATOR_NAMESPACES


def attribute_read(node: Any) -> str | None:
    """The attribute of its first argument that a node reads, if that is what it does."""
    if node.target is getattr:
        return str(node.args[1])
    return "data" if getattr(node.target, "__name__", "") == "_get_data_attr" else None


def context_change(node: Any) -> tuple[str, Any] | None:
    """For the nodes that stand for `with` blocks: `grad` and its state, `enter` and the block, or `exit`."""
    name = getattr(node.target, "__name__", "") if node.op == "call_function" else ""
    if name == "_set_grad_enabled":
        return "grad", bool(node.args[0])
    if name == "_enter_autocast":
        device, dtype, enabled = (*node.args, None, True)[:3]
        detail = ", enabled=False" if enabled is False else f", dtype={dtype}" if dtype else ""
        return "enter", f'torch.autocast("{device}"{detail})'
    if name == "_enter_inference_mode":
        return "enter", f"torch.inference_mode({'' if node.args[0] else False})"
    return ("exit", None) if name in ("_exit_autocast", "_exit_inference_mode") else None


def leaves(value: Any) -> list[Any]:
    return list(_pytree.tree_leaves(value))


def flattened(value: Any) -> tuple[list[Any], Any]:
    """The leaves, and a function that builds the same structure from others."""
    flat, structure = _pytree.tree_flatten(value)
    return flat, lambda others: _pytree.tree_unflatten(list(others), structure)


def map_leaves(function: Any, value: Any) -> Any:
    return _pytree.tree_map(function, value)


def is_fake(value: Any) -> bool:
    return isinstance(value, torch._subclasses.FakeTensor)


def is_transformed(tensor: Any) -> bool:
    return bool(torch._C._functorch.is_functorch_wrapped_tensor(tensor))


def is_plain_tensor(value: Any) -> bool:
    """Whether a tensor is strided memory and nothing more."""
    return (
        type(value) in (torch.Tensor, torch.nn.Parameter)
        and value.layout == torch.strided
        and not (value.is_nested or value.is_meta or value.is_quantized)
        and not is_transformed(value)
    )


def is_freed(value: Any) -> bool:
    """Whether a tensor has lost its memory, as FSDP's weights do between uses. Reading it would end the process."""
    if not is_plain_tensor(value) or value.numel() == 0:
        return False
    last = sum((size - 1) * step for size, step in zip(value.shape, value.stride(), strict=True))
    return bool(value.untyped_storage().nbytes() < (value.storage_offset() + last + 1) * value.element_size())


def tangent(value: Any) -> Any:
    """Of forward-mode differentiation, or None."""
    is_on = torch.autograd.forward_ad._current_level >= 0
    return torch.autograd.forward_ad.unpack_dual(value).tangent if is_on and is_plain_tensor(value) else None
