"""The places where a graph reaches outside itself, and an eager twin that asks in place of calling custom ops."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from . import authors, collectives, graphs, shards, traits

_ONLY_CALL_THEIR_BODY = ("tag_activation_checkpoint", "wrap_activation_checkpoint", "wrap")


@dataclass(frozen=True)
class Opened:
    twin: Any
    """Its first argument is called with a node's place among `nodes`, and that node's arguments."""
    nodes: list[Any]
    """Of the original graph, those that call custom ops."""
    is_spread: bool
    """It exchanges data with other ranks, or has tensors that are spread over them."""
    has_spread_draws: bool
    """Such a tensor is drawn by a generator that the ranks keep in step."""

    @property
    def packets(self) -> set[Any]:
        return {packet_of(node) for node in self.nodes}

    @property
    def differentiated(self) -> str:
        """The name of a custom op that a gradient passes through. Its formula is not torch's either."""
        tracked = (
            n for n in self.nodes for v in graphs.leaves(graphs.example(n)) if getattr(v, "requires_grad", False)
        )
        return next((str(packet_of(node)) for node in tracked), "")


def packet_of(node: Any) -> Any:
    return getattr(node.target, "overloadpacket", node.target)


def _is_custom(node: Any) -> bool:
    name = graphs.operator_name(node.target) if node.op == "call_function" else None
    return bool(name and graphs.is_foreign_operator(name) and not collectives.is_collective(node))


def _is_spread(node: Any) -> bool:
    return collectives.is_collective(node) or any(map(shards.is_spread, graphs.leaves(graphs.example(node))))


def _ask(ask: Any, number: int, args: Any, kwargs: Any) -> Any:
    return ask(number, tuple(args), dict(kwargs))


def _call_body(body: Any, *args: Any, **_options: Any) -> Any:
    return body.forward(*args)


def _only_calls_its_body(node: Any) -> bool:
    return graphs.is_higher_order(node.target) and node.target.name() in _ONLY_CALL_THEIR_BODY


def _with_bodies_called(twin: Any, is_wanted: Callable[[Any], bool]) -> Any:
    for part in (part for part in twin.modules() if isinstance(part, torch.fx.GraphModule)):
        if nodes := list(filter(is_wanted, filter(_only_calls_its_body, part.graph.nodes))):
            for node in nodes:
                node.target = _call_body
            part.recompile()
            torch.fx._lazy_graph_module._LazyGraphModule.force_recompile(part)
    return twin


def twin_of(module: Any) -> Any:
    """A checkpoint that draws is only called, so that its draws are seen, and are not made twice."""
    return _with_bodies_called(graphs.detached_twin(module), lambda node: traits.of(node).draws)


def hidden_bodies(module: Any) -> Iterator[Any]:
    """Those of higher-order ops, where a dispatch mode may have no say."""
    for node in module.graph.find_nodes(op="get_attr"):
        if isinstance(body := graphs.attribute(module, node), torch.fx.GraphModule):
            yield from hidden_bodies(body) if all(user.target is _call_body for user in node.users) else [body]


def _has(module: Any, test: Any) -> bool:
    return any(map(test, graphs.all_nodes(module)))


def _is_answered(part: Any) -> bool:
    is_exchange = "c10d_functional" in (graphs.operator_name(part) or "")
    return is_exchange or (isinstance(part, type) and issubclass(part, shards.kinds()))


def opened(module: Any) -> Opened | None:
    """None for a graph that stays within torch, and for one that leaves it in ways that a check cannot answer."""
    nodes, is_spread = list(filter(_is_custom, module.graph.nodes)), _has(module, _is_spread)
    if not (nodes or is_spread) or (nodes and _has(module, lambda node: _is_spread(node) and _is_custom(node))):
        return None
    others = (part for node, part in authors.foreign_parts(module) if not (node in nodes and part is node.target))
    if not all(map(_is_answered, others)):
        return None
    twin = graphs.detached_twin(module)
    with twin.graph.inserting_before(next(iter(twin.graph.nodes))):
        ask = twin.graph.placeholder("ask")
    for number, node in enumerate(filter(_is_custom, list(twin.graph.nodes))):
        node.target, node.args, node.kwargs = _ask, (ask, number, node.args, node.kwargs), {}
    twin.recompile()
    torch.fx._lazy_graph_module._LazyGraphModule.force_recompile(twin)
    _with_bodies_called(twin, lambda _node: True)
    if any(_has(body, _is_spread) for body in hidden_bodies(twin)):
        return None
    return Opened(twin, nodes, is_spread, _has(module, lambda node: _is_spread(node) and traits.of(node).draws))
