"""Whether a graph's node draws random numbers, and whether it writes to an operand.

It is rehearsed on tensors with no data, and the schemas of the operators that it comes to give the answer. So the
arguments count: dropout draws only while it is on, and `relu` writes only with `inplace=True`.
"""

import contextlib
import copy
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch

from . import authors, dispatch, graphs
from .stand_ins import stand_in, storage_of, without_data


class Traits(NamedTuple):
    draws: bool = False
    writes: bool = False


_ANY_SIZE = 2
_known: dict[tuple[Any, str], Traits] = {}
"""By target and arguments. A large graph has few kinds of call."""


def _together(traits: Iterable[Traits]) -> Traits:
    return Traits(*map(any, zip(*traits, strict=True)))


def _kind(value: Any) -> Any:
    """What of an argument can decide."""
    if isinstance(value, torch.Tensor):
        return value.device.type, [graphs.concrete(size) == 0 for size in value.shape]
    value = graphs.concrete(value)
    return value if isinstance(value, int | float | str | None) else type(value)


def _with_a_size(value: Any) -> Any:
    """A stand-in, even where only the data would tell the size."""
    if torch.is_tensor(value) and None in (sizes := list(map(graphs.concrete, value.shape))):
        sizes = [_ANY_SIZE if size is None else size for size in sizes]
        return torch.empty(sizes, dtype=value.dtype, device=value.device)
    return _ANY_SIZE if isinstance(value, torch.SymInt) and graphs.concrete(value) is None else stand_in(value)


def _declared(node: Any) -> Traits:
    """For one that cannot be rehearsed: all that the operator of its name may do."""
    name = str(getattr(node.target, "__name__", node.target))
    packet = getattr(node.target, "overloadpacket", node.target)
    packet = packet if graphs.operator_name(packet) else getattr(torch.ops.aten, name, None)
    if packet is None or not graphs.operator_name(packet):
        is_pure_python = getattr(operator, name, None) is node.target and not name.startswith(("i", "set", "del"))
        return Traits(writes=not is_pure_python)
    overloads = [getattr(packet, overload) for overload in packet.overloads()]
    writes = any(map(dispatch.writes_in_place, overloads)) or bool(node.kwargs.get("inplace")) or "out" in node.kwargs
    return Traits(any(map(dispatch.may_draw, overloads)), writes)


def _rehearsed(node: Any, arguments: Any) -> Traits:
    seen, operands = [Traits()], set[int]()

    def note(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        written = map(storage_of, dispatch.written_by(op, args, kwargs))
        seen.append(Traits(dispatch.draws(op, args, kwargs), not operands.isdisjoint(written)))
        return op(*args, **kwargs)

    with contextlib.suppress(Exception), without_data(), torch.inference_mode(False), torch.no_grad():
        args, kwargs = torch.fx.node.map_aggregate(arguments, lambda value: graphs.map_leaves(_with_a_size, value))
        tensors = [value for value in graphs.leaves((args, kwargs)) if torch.is_tensor(value)]
        operands.update(map(storage_of, tensors))
        with dispatch.LastResort(note):
            if node.op == "call_method":
                getattr(args[0], node.target)(*args[1:], **kwargs)
                # Such as `requires_grad_`, which comes to no operator.
                seen.append(Traits(writes=node.target.endswith("_") and not node.target.endswith("__")))
            else:
                node.target(*args, **kwargs)
        return _together(seen)
    return _together([*seen, _declared(node)])


def of(node: Any) -> Traits:
    if not node.op.startswith("call"):
        return Traits()
    if graphs.is_higher_order(node.target) and authors.is_own(node.target):
        held = (graphs.attribute(node.graph.owning_module, n) for n in node.all_input_nodes if n.op == "get_attr")
        return _together(of_all(body) for body in held if isinstance(body, torch.fx.GraphModule))
    arguments = torch.fx.node.map_arg((node.args, dict(node.kwargs)), graphs.example)
    if not any(map(torch.is_tensor, graphs.leaves((arguments, graphs.example(node))))):
        return Traits()
    if authors.is_foreign(node):
        return _declared(node)
    if (key := (node.target, repr(graphs.map_leaves(_kind, arguments)))) not in _known:
        _known[key] = _rehearsed(node, arguments)
    return _known[key]


def of_all(module: Any) -> Traits:
    return _together(map(of, module.graph.nodes))


def without_dead_code(twin: Any) -> Any:
    """A compiler owes no error from an op whose result nothing uses."""
    live = copy.deepcopy(twin)
    for node, original in zip(reversed(live.graph.nodes), reversed(twin.graph.nodes), strict=True):
        if node.op.startswith("call") and not (node.users or of(original).writes or graphs.context_change(node)):
            live.graph.erase_node(node)
    live.recompile()
    return live.forward
