"""Graphs that talk to other ranks. When one rank runs such a graph again, the others do not answer."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch

from .graphs import example


def is_collective(node: Any) -> bool:
    return node.op == "call_function" and "c10d" in str(node.target)


def talks_to_other_ranks(module: Any) -> bool:
    parts = (part for part in module.modules() if hasattr(part, "graph"))
    return any(is_collective(node) for part in parts for node in part.graph.nodes)


def _local_call(node: Any) -> tuple[Any, tuple[Any, ...], dict[str, Any]] | None:
    """Something with the collective's shape, as if every rank held this rank's tensor."""
    name = str(node.target).split(".")[1]
    if name in ("wait_tensor", "all_reduce", "broadcast", "_wrap_tensor_autograd"):
        return torch.clone, node.args[:1], {"memory_format": torch.contiguous_format}
    if name == "all_gather_into_tensor":
        return torch.cat, ([node.args[0]] * node.args[1],), {}
    if name == "reduce_scatter_tensor" and isinstance(rows := example(node).shape[0], int):
        return torch.narrow_copy, (node.args[0], 0, 0, rows), {}
    return None


def make_local(module: Any) -> None:
    """Replace, in place, each collective that has a stand-in."""
    for node in filter(is_collective, module.graph.nodes):
        with contextlib.suppress(IndexError, TypeError):  # Its arguments are not as they are expected here.
            if call := _local_call(node):
                node.target, node.args, node.kwargs = call
    module.recompile()


def is_exchange(op: Any) -> bool:
    return any(word in op.namespace for word in ("c10d", "symm_mem", "dtensor"))


def _group(given: Any) -> Any:
    return torch.distributed.distributed_c10d._resolve_process_group(given) if isinstance(given, str) else given


def _reduced(tensor: Any, how: str, group: Any) -> Any:
    return (tensor * _group(group).size() if how == "sum" else tensor.clone()).contiguous()


def _all_to_all(tensor: Any, received: list[int], _sent: list[int], _group: Any) -> Any:
    return tensor[torch.arange(sum(received), device=tensor.device) % len(tensor)]


_ALONE: dict[str, Callable[..., Any]] = {
    "all_reduce": _reduced,
    "all_gather_into_tensor": lambda tensor, size, _: torch.cat([tensor] * size),
    "reduce_scatter_tensor": lambda tensor, how, size, own: _reduced(tensor.chunk(size)[_group(own).rank()], how, own),
    "all_to_all_single": _all_to_all,
    "broadcast": lambda tensor, *_: tensor.clone(memory_format=torch.contiguous_format),
}


def answer_alone(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """What an exchange would give if every rank held what this one holds. NotImplemented for one that is not known.

    Any two orders of exchanges that are equal among real ranks are equal here too, and no other rank is needed.
    """
    name = op.overloadpacket.__name__
    if name == "wait_tensor":
        return args[0]
    if name == "_wrap_tensor_autograd":
        return args[0].clone()
    base = name.removesuffix("_").removesuffix("_out").removesuffix("_coalesced")
    if "functional" not in op.namespace or base not in _ALONE:
        return NotImplemented
    is_several = isinstance(args[0], list | tuple)
    tensors = args[0] if is_several else [args[0]]
    results = [_ALONE[base](tensor, *args[1:]) for tensor in tensors]
    targets = [kwargs["out"]] if "out" in kwargs else tensors if name.endswith("_") else ()
    results = [target.copy_(result) for target, result in zip(targets, results, strict=False)] or results
    return results if is_several else results[0]
