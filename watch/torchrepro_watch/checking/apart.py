"""Runs a graph that reaches outside itself as one that takes and gives plain tensors, and has no other effect.

Shards stand for the tensors that are spread over ranks, exchanges are answered here, and custom ops from a tape. What
those ops are asked counts among the graph's results, since a fault before one would otherwise not show.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from torchrepro_minify.probe.internals import authors, collectives, dispatch, graphs, outside, shards
from torchrepro_minify.probe.internals.hooks import Function
from torchrepro_minify.probe.numerics.streams import Declined
from torchrepro_minify.probe.printing.capture import Capture
from torchrepro_minify.probe.printing.tensors import Keeper
from torchrepro_minify.wire.graphs import StoredGraph
from torchrepro_watch.checking.tape import Tape


def _tracked_like(value: Any, example: Any) -> Any:
    """No gradient is taken through it, but what follows may ask whether there would be one."""
    return value.requires_grad_().clone() if getattr(example, "requires_grad", False) else value


class Apart:
    """For one run of the graph."""

    def __init__(self, graph: outside.Opened, given: Sequence[Any]) -> None:
        self._graph = graph
        self._spreaders = [shards.spreader(value) for value in given]
        self._is_spread = graph.is_spread
        self.tape = Tape(graph.packets)
        self._asked: list[list[Any]] | None = None
        """The questions of the compiled side, while that runs."""

    def recording(self) -> Any:
        """The context of the real run, for a graph that has custom ops."""
        return dispatch.Intercept(self.tape.record)

    def alone(self) -> Any:
        """The context of a check. It must be entered before any other mode, so that all of them end here."""
        return dispatch.LastResort(self._answer, self._admit)

    def _admit(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if any(map(shards.is_spread, graphs.leaves((args, kwargs)))) or not (authors.is_own(op) or "rng" in op.name()):
            raise Declined(f"`{op.name()}` may reach outside the check")
        return op(*args, **kwargs)

    def _answer(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if collectives.is_exchange(op):
            if (answer := collectives.answer_alone(op, args, kwargs)) is NotImplemented:
                raise Declined(f"`{op}` needs the other ranks")
            return answer
        if op.overloadpacket not in self.tape.packets:
            return op(*args, **kwargs)
        asked, calls = self._asked, self.tape.calls
        if asked is None or len(asked) >= len(calls) or calls[len(asked)].op is not op:
            raise Declined(f"`{op}` is called otherwise than in the real run")
        question, answer = self.tape.play(len(asked), args, kwargs)
        asked.append(question)
        return answer

    def _on_shards(self, function: Function, args: Sequence[Any]) -> list[Any]:
        outputs = graphs.leaves(function(*(spread(part) for spread, part in zip(self._spreaders, args, strict=False))))
        return list(map(shards.gathered, outputs)) if self._is_spread else outputs

    def _asking(self, function: Function, args: Sequence[Any]) -> list[Any]:
        questions: list[Any] = []

        def ask(node: int, own: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            packet = outside.packet_of(self._graph.nodes[node])
            question, answer = self.tape.play(self.tape.place_of(node, packet, own, kwargs), own, kwargs)
            questions.extend(question)
            parts, rebuild = graphs.flattened(answer)
            return rebuild(map(_tracked_like, parts, graphs.leaves(graphs.example(self._graph.nodes[node]))))

        return [*self._on_shards(lambda *spread: function(ask, *spread), args), *questions]

    def eager(self, *args: Any) -> list[Any]:
        return self._asking(self._graph.twin.forward, args)

    def compiled(self, function: Function) -> Callable[..., list[Any]]:
        def run(*args: Any) -> list[Any]:
            asked = self._asked = []
            try:
                outputs = self._on_shards(function, args)
            finally:
                self._asked = None
            return [*outputs, *(value for _, place in sorted(self.tape.places.items()) for value in asked[place])]

        return run

    def described(self, args: Sequence[Any], keeper: Keeper, contexts: list[str]) -> StoredGraph | None:
        """As the operators that a check comes to. The answers on the tape are further inputs."""
        tape, real = self.tape, self.tape.calls
        answers, rebuild = graphs.flattened([(own.question, own.answer, own.written) for own in real])
        every = [*args, *answers]
        is_input = [torch.is_tensor(value) for value in every]

        def run(*tensors: Any) -> Any:
            given = iter(tensors)
            values = [next(given) if is_given else value for value, is_given in zip(every, is_input, strict=True)]
            parts = zip(real, rebuild(values[len(args) :]), strict=True)
            tape.calls = [own._replace(question=q, answer=a, written=w) for own, (q, a, w) in parts]
            with self.alone():
                return self._asking(torch.fx.Interpreter(self._graph.twin).run, values[: len(args)])

        inputs = list(itertools.compress(every, is_input))
        try:
            return Capture(graphs.as_operators(run, inputs), {}, [], contexts=contexts).describe(inputs, keeper)
        finally:
            tape.calls = real
