"""Cuts the stretch in which a fault is born out of a graph whose tensors are too large for a capture.

Nothing is compiled for that. Compiled code still calls torch for its matrix products, so the last of those that agrees
with eager tells where a wrong value begins. A wrong gradient begins at the last weight that has one.
"""

import bisect
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch

from torchrepro_minify.probe.internals import dispatch, graphs
from torchrepro_minify.probe.internals.hooks import Function
from torchrepro_minify.probe.numerics.sides import Call
from torchrepro_minify.probe.printing.capture import Capture

_SUMS = 64
"""That stand for a tensor."""
_ROUNDING = 0.1
"""Times the root of a type's last place: an error that a deep graph's rounding reaches."""
_NOISY = 10
"""Times the least error of all, which is the noise where products are coarser than their type, as with TF32."""
_BEFORE, _AFTER = 1, 4
"""Uses of a weight that the stretch has around that place. An attention block has four."""
Wrap = Callable[[Function], Function]


class _Noting(torch.fx.Interpreter):  # type: ignore[misc]
    def __init__(self, module: Any, note: Callable[[Any, Any], None]) -> None:
        super().__init__(module)
        self._note = note

    def run_node(self, node: Any) -> Any:
        value = super().run_node(node)
        with dispatch.unobserved():
            self._note(node, value)
        return value


def _sums(value: Any) -> Any:
    """Every element counts in one, whatever the shape. None for what is too small to be told from others."""
    if not (graphs.is_plain_tensor(value) and value.is_floating_point() and value.numel() >= _SUMS):
        return None
    rows = value.detach().reshape(-1)[: value.numel() // _SUMS * _SUMS].view(-1, _SUMS).float()
    return (rows * torch.arange(len(rows), device=rows.device).cos()[:, None]).sum(0).cpu()


def _error(actual: Any, expected: Any) -> float:
    return float(((actual - expected).norm() / expected.norm()).nan_to_num(1, 1))


def last_right_value(module: Any, call: Call, drawing_alike: Wrap, compiled: Function) -> int:
    """Its node's place in the graph."""
    places = {node: place for place, node in enumerate(module.graph.nodes)}
    eager: dict[int, list[tuple[int, Any]]] = defaultdict(list)
    seen: list[tuple[int, float, Any]] = []

    def note(node: Any, value: Any) -> None:
        if node.op.startswith("call") and (sums := _sums(value)) is not None:
            eager[value.numel()].append((places[node], sums))

    def see(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = op(*args, **kwargs)
        for value in () if dispatch.is_view(op) else graphs.leaves(result):
            if (sums := _sums(value)) is not None:
                seen.append((value.numel(), torch.finfo(value.dtype).eps, sums))
        return result

    call.run(drawing_alike(_Noting(module, note).run))
    call.run(compiled, lambda: dispatch.Intercept(see))
    nearest = (
        min(((_error(sums, own), place) for place, own in eager[size]), default=(1, 0)) for size, _, sums in seen
    )
    matches = [(error, place, unit) for (error, place), (_, unit, _) in zip(nearest, seen, strict=True)]
    noise = min(_NOISY * min((error for error, _, _ in matches), default=0), _ROUNDING / _NOISY)
    return max((place for error, place, unit in matches if error < max(noise, _ROUNDING * unit**0.5)), default=0)


def last_wrong_gradient(module: Any, wrong: Sequence[int]) -> int:
    """The place of the latest node that is the first to use one of these inputs."""
    places = {node: place for place, node in enumerate(module.graph.nodes)}
    inputs = module.graph.find_nodes(op="placeholder")
    return max(min(map(places.__getitem__, inputs[position].users), default=0) for position in wrong)


def _stretch(module: Any, arguments: Sequence[Any], place: int) -> list[Any]:
    """With the `with` blocks of the whole graph, and with what makes each tuple that it reads."""
    nodes = list(module.graph.nodes)
    given = zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True)
    weights = {node for node, value in given if isinstance(value, torch.nn.Parameter) and value.dim() > 1}
    uses = [i for i, node in enumerate(nodes) if weights.intersection(node.all_input_nodes)]
    middle = bisect.bisect_right(uses, place) - 1
    start = uses[middle - _BEFORE] if middle >= _BEFORE else 0
    end = uses[middle + _AFTER] + 1 if middle + _AFTER < len(uses) else len(nodes)
    kept = {node for node in nodes[start:end] if node.op.startswith("call")}
    kept.update(filter(graphs.context_change, nodes))
    for node in reversed(nodes):
        is_no_input = node.op == "get_attr" or isinstance(graphs.example(node), tuple | list)
        if is_no_input and not kept.isdisjoint(node.users):
            kept.add(node)
    return [node for node in nodes if node in kept]


def _as_an_input(value: Any) -> Any:
    if not torch.is_tensor(value) or isinstance(value, torch.nn.Parameter):
        return value
    return value.detach().clone().requires_grad_(value.requires_grad)


def cut_out(module: Any, call: Call, drawing_alike: Wrap, place: int, contexts: list[str]) -> tuple[Capture, list[Any]]:
    """The stretch around that place as a graph of its own, and the values that eager gave it."""
    stretch = _stretch(module, call.arguments, place)
    inside = set(stretch)
    taken = {source: None for node in stretch for source in node.all_input_nodes if source not in inside}

    def note(node: Any, value: Any) -> None:
        if node in taken:
            taken[node] = _as_an_input(value)

    call.run(drawing_alike(_Noting(module, note).run))
    graph, copies = torch.fx.Graph(), dict[Any, Any](taken)
    for node, value in taken.items():
        if torch.is_tensor(value):
            copies[node] = graph.placeholder(node.name)
            copies[node].meta["example_value"] = value
    for node in stretch:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    leaving = (node for node in stretch if torch.is_tensor(graphs.example(node)) and not inside.issuperset(node.users))
    graph.output([copies[node] for node in leaving])
    capture = Capture(torch.fx.GraphModule(module, graph), {}, [], flattens=False, contexts=contexts)
    return capture, list(filter(torch.is_tensor, taken.values()))
