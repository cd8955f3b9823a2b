"""Graphs that talk to other ranks. One rank cannot run such a graph again, since the others would not answer."""

import contextlib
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
