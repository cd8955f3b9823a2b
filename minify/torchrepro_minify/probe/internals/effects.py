"""What a graph does besides giving its outputs.

The graph is rehearsed on tensors with no data, and each operator's schema says which storages it writes to. A tensor's
version would not do: it stands still for a write through `.data`, by a foreach op, or to a norm's statistics.
"""

import contextlib
import functools
from dataclasses import dataclass
from typing import Any

import torch

from . import authors, collectives, dispatch, graphs, outside, shards
from .stand_ins import stand_in, storage_of, without_data


@dataclass(frozen=True)
class Effects:
    written: frozenset[int]
    """The inputs that it is known to write to, as positions among `graphs.input_nodes`."""
    at_risk: frozenset[int]
    """Those, and every other that it is not proven to leave alone. A second run must get copies of these."""
    foreign: str
    """The name of code in it that is not torch's own, if there is any."""
    draws: bool
    """Whether it may use a random generator."""
    draws_in_a_body: bool = False
    """Inside a higher-order op, where a dispatch mode may have no say."""


def effects_of(module: Any, opened: outside.Opened | None = None, twin: Any = None) -> Effects:
    """Call it before the compiler has had the graph. Of one that is `opened`, the answered ops do not run.

    A caller that has the eager `twin` spares a copy of the graph.
    """
    examples = [graphs.example(node) for node in graphs.input_nodes(module)]
    tensors = frozenset(position for position, value in enumerate(examples) if isinstance(value, torch.Tensor))
    written = frozenset(position for position in tensors if graphs.version(examples[position]))
    if not opened and (foreign := authors.foreign_code(module)):
        return Effects(written, tensors, foreign, draws=True)
    rehearsal = _Rehearsal()
    with contextlib.suppress(Exception):  # An op may need data, or have no kernel for tensors without any.
        rehearsal.run(opened.twin if opened else twin or outside.twin_of(module), examples, opened)
    written |= rehearsal.written
    at_risk = written if rehearsal.is_complete else tensors
    draws = rehearsal.draws or not rehearsal.is_complete
    return Effects(written, at_risk, rehearsal.foreign, draws, rehearsal.draws_in_a_body)


class _Rehearsal:
    def __init__(self) -> None:
        self.written: set[int] = set()
        self.foreign = ""
        self.draws = self.draws_in_a_body = self.is_complete = False
        self._positions: dict[int, int] = {}

    def run(self, twin: Any, examples: list[Any], opened: outside.Opened | None) -> None:
        # A body may run where no dispatch mode sees it, or only in the backward pass.
        bodies = list(map(effects_of, outside.hidden_bodies(twin)))
        self.draws = self.draws_in_a_body = any(body.draws for body in bodies)
        self.foreign = next((body.foreign for body in bodies if body.foreign), "")
        with without_data():
            inputs = [stand_in(value) for value in examples]
            storages = {i: value.untyped_storage() for i, value in enumerate(inputs) if torch.is_tensor(value)}
            self._positions = {storage._cdata: position for position, storage in storages.items()}
            with dispatch.LastResort(self._note):
                if opened:
                    spread = (shards.spreader(like)(part) for like, part in zip(examples, inputs, strict=True))
                    opened.twin.forward(functools.partial(self._answer, opened), *spread)
                else:
                    twin.forward(*inputs)
        self.is_complete = not self.foreign and not any(body.at_risk for body in bodies)

    def _answer(self, opened: outside.Opened, number: int, args: Any, kwargs: Any) -> Any:
        packet = outside.packet_of(opened.nodes[number])
        for overload in packet.overloads():
            self._note_writes(getattr(packet, overload), args, kwargs)
        return graphs.map_leaves(stand_in, graphs.example(opened.nodes[number]))

    def _note_writes(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        storages = map(storage_of, dispatch.written_by(op, args, kwargs))
        self.written.update(self._positions[storage] for storage in storages if storage in self._positions)

    def _note(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._note_writes(op, args, kwargs)
        if collectives.is_exchange(op) and (answer := collectives.answer_alone(op, args, kwargs)) is not NotImplemented:
            return answer
        if op.namespace != "prim" and not authors.is_own(op):
            self.foreign = str(op)
        self.draws |= dispatch.draws(op, args, kwargs)
        return op(*args, **kwargs)
