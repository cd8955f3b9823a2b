"""Tells torch's own ops from everyone else's, which may do anything: count, log, or talk to another rank."""

import functools
import traceback
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from . import graphs

_TORCH = f"{Path(torch.__file__).parent}/"
_OWN_PACKAGES = ("torch", "_operator", "builtins", "math")
_RUN_ONLY_THEIR_BODIES = frozenset(
    {
        "associative_scan",
        "autograd_function_apply",
        "cond",
        "flex_attention",
        "hints_wrapper",
        "invoke_subgraph",
        "map_impl",
        "out_dtype",
        "scan",
        "tag_activation_checkpoint",
        "while_loop",
        "wrap",
        "wrap_activation_checkpoint",
        "wrap_with_autocast",
        "wrap_with_set_grad_enabled",
    }
)
"""Any other higher-order op reaches code that the graph does not show, as a user's Triton kernel is reached."""
_MAX_WRAPPERS = 6
"""How deep a function's closures are followed. One that goes deeper is not shown to be torch's."""


def is_own(target: Any, depth: int = _MAX_WRAPPERS) -> bool:
    """Whether calling it runs torch's code alone. torch wraps users' functions, so what it holds counts too."""
    if name := graphs.operator_name(target):
        return not graphs.is_foreign_operator(name) and "print" not in name
    if graphs.is_higher_order(target):
        return target.name() in _RUN_ONLY_THEIR_BODIES
    if isinstance(target, functools.partial):
        held = [target.func, *target.args, *target.keywords.values()]
    elif not _is_from_torch(target):
        return False
    elif isinstance(target, types.FunctionType):
        held = [cell.cell_contents for cell in target.__closure__ or ()]
    else:
        held = [] if isinstance(target, type) else list(getattr(target, "__dict__", {}).values())
    return depth > 0 and all(is_own(part, depth - 1) for part in held if callable(part) and part is not target)


def _is_from_torch(target: Any) -> bool:
    if isinstance(target, types.FunctionType):
        return target.__code__.co_filename.startswith(_TORCH)
    owner = getattr(target, "__objclass__", target)
    return str(getattr(owner, "__module__", None) or "").partition(".")[0] in _OWN_PACKAGES


def _foreign_parts(node: Any) -> Iterator[Any]:
    if node.op == "call_function" and not is_own(node.target):
        yield node.target
    if node.op == "call_method" and "hook" in node.target:
        yield node.target
    if node.op == "call_module":
        called = graphs.attribute(node.graph.owning_module, node)
        yield from () if isinstance(called, torch.fx.GraphModule) else [type(called)]
    yield from (value for value in graphs.leaves((node.args, node.kwargs)) if callable(value) and not is_own(value))
    for value in graphs.leaves(graphs.example(node)):
        is_subclass = isinstance(value, torch.Tensor) and not graphs.is_fake(value)
        if is_subclass and type(value) not in (torch.Tensor, torch.nn.Parameter):
            yield type(value)


def is_foreign(node: Any) -> bool:
    return any(True for _ in _foreign_parts(node))


def raised_by_another(error: BaseException) -> bool:
    """Whether the Python that raised it is neither torch's nor code that torch generated."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return str(frame.f_globals.get("__name__", "torch")).partition(".")[0] != "torch"


def foreign_parts(module: Any) -> Iterator[tuple[Any, Any]]:
    """Each with its node."""
    return ((node, found) for node in graphs.all_nodes(module) for found in _foreign_parts(node))


def foreign_code(module: Any) -> str:
    """The name of something that the graph or one of its bodies runs, and that is not torch's own. Else empty."""
    for _, found in foreign_parts(module):
        return str(found if graphs.operator_name(found) else getattr(found, "__name__", found))
    return ""
