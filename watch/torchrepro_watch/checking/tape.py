"""What a graph's custom ops were given and gave back in its real run. A check takes their answers from here."""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

import torch

from torchrepro_minify.probe.internals import dispatch, graphs
from torchrepro_minify.probe.numerics.streams import Declined

_ALIKE = 0.05
"""Calls whose inputs are nearer than this share of their size cannot be told apart by them."""


class NotOnTheTape(Declined):
    """The compiler has put other code in the op's place."""


class Taped(NamedTuple):
    op: Any
    question: list[Any]
    """The tensors that it only read."""
    answer: Any
    written: list[Any]
    """What it left in those that it wrote to."""


def _copies(value: Any) -> Any:
    return graphs.map_leaves(lambda leaf: leaf.detach().clone() if torch.is_tensor(leaf) else leaf, value)


def _operands(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[list[Any], list[Any]]:
    """The tensors that it reads, and those that it writes to, in the order of its schema."""
    given = dispatch.by_name(op, args, kwargs)
    sides = ([given.get(own.name) for own in op._schema.arguments if own.is_write == side] for side in (False, True))
    read, written = ([leaf for leaf in graphs.leaves(side) if torch.is_tensor(leaf)] for side in sides)
    return read, written


def _distance(ours: list[Any], theirs: list[Any]) -> float:
    if [value.shape for value in ours] != [value.shape for value in theirs]:
        return math.inf
    with dispatch.unobserved(), torch.no_grad():
        pairs = [
            (a.double().nan_to_num(0, 0, 0), b.double().nan_to_num(0, 0, 0)) for a, b in zip(ours, theirs, strict=True)
        ]
        return sum(float((a - b).norm() / (b.norm() + 1e-300)) for a, b in pairs)


class Tape:
    def __init__(self, packets: Collection[Any]) -> None:
        self.packets = packets
        self.calls: list[Taped] = []
        self.places: dict[int, int] = {}
        """Which call stands for each of the graph's nodes. A compiler may reorder them, or make one of two."""

    def record(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if op.overloadpacket not in self.packets:
            return op(*args, **kwargs)
        read, written = _operands(op, args, kwargs)
        question = _copies(read)
        answer = op(*args, **kwargs)
        self.calls.append(Taped(op, question, _copies(answer), _copies(written)))
        return answer

    def play(self, place: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[list[Any], Any]:
        """The question as it is asked now, and the answer of then. In float64 if it is asked in float64."""
        taped = self.calls[place]
        read, written = _operands(taped.op, args, kwargs)
        is_wide = any(now.dtype == torch.float64 != then.dtype for now, then in zip(read, taped.question, strict=False))

        def typed(value: Any, like: Any) -> Any:
            wanted = torch.float64 if is_wide and like.is_floating_point() else like.dtype
            return value.detach().to(wanted, copy=True)

        question = [typed(now, then) for now, then in zip(read, taped.question, strict=False)]
        for target, value in zip(written, taped.written, strict=True):
            target.detach().copy_(value)
        return question, graphs.map_leaves(lambda v: typed(v, v) if torch.is_tensor(v) else v, taped.answer)

    def place_of(self, node: int, packet: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> int:
        """The call whose inputs were nearest to these."""
        if node not in self.places:
            fitting = [(place, own) for place, own in enumerate(self.calls) if own.op.overloadpacket is packet]
            if not fitting:
                raise NotOnTheTape(f"runs `{packet}` in a way that cannot be taped")
            ranked = sorted((_distance(_operands(own.op, args, kwargs)[0], own.question), p) for p, own in fitting)
            near = [self.calls[place] for distance, place in ranked if distance <= ranked[0][0] + _ALIKE]
            answers = [[v for v in graphs.leaves((own.answer, own.written)) if torch.is_tensor(v)] for own in near]
            if any(_distance(answers[0], other) for other in answers[1:]):
                raise Declined(f"its calls of `{packet}` cannot be told apart")
            self.places[node] = ranked[0][1]
        return self.places[node]
