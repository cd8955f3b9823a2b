"""Runs one side of a comparison on its own copy of the arguments, and collects all that it produced."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from ..internals.graphs import leaves, map_leaves, tangent
from . import facts as ask
from .clones import LARGE, NEVER, checksum, clone_arguments, lendable
from .streams import Streams

Key = tuple[str, int]
"""`value` or `tangent` and an output's position, or `mutation` or `gradient` and an argument's."""
Results = dict[Key, Any]


def random_state() -> list[Any]:
    return Streams().state()


@contextlib.contextmanager
def _grad_mode_kept() -> Iterator[None]:
    grad = torch.is_grad_enabled()
    try:
        yield
    finally:
        torch.set_grad_enabled(grad)


@dataclass
class Call:
    arguments: Sequence[Any]
    mutated: Collection[int]
    """The arguments that it may write to."""
    tracked: int
    """This many of the first arguments are passed to the compiled code. It holds the rest itself."""
    cotangents: dict[int, Any] = field(default_factory=dict)
    """For each output to differentiate: a tensor, or None for seeded random values."""
    state: list[Any] = field(default_factory=random_state)
    written: Collection[int] = ()
    """Those that it is known to write to."""
    is_random: bool = False
    draws_in_backward: bool = False
    """In the latest run that collected facts."""
    shared_from: int = LARGE
    """Bytes from which an argument that is not `mutated` is not copied."""
    least_error: float = 0
    """Of a result's norm. A smaller one is not looked into."""
    is_replayed: bool = False
    """The compiled side is a CUDA graph, whose next run overwrites what this one gave."""
    streams: Streams = field(default_factory=Streams)
    distrusted: Callable[..., Any] | None = None
    """A side that gets copies of all arguments, since a faulty compiler may write where the graph does not."""

    def run(
        self,
        function: Callable[..., Any],
        context: Callable[[], Any] = contextlib.nullcontext,
        convert: Callable[[Any], Any] | None = None,
        seed: int | None = None,
        facts: ask.Facts | None = None,
    ) -> Results:
        """`context` surrounds the function and its backward pass, but not the copying or the cotangents."""
        shared_from = NEVER if function is self.distrusted else self.shared_from
        arguments = clone_arguments(self.arguments, self.mutated, shared_from)
        copies = [convert(value) for value in arguments] if convert else arguments
        shared, streams = lendable(self.arguments, self.mutated, self.shared_from), self.streams
        sums = {i: checksum(copies[i]) for i in shared} if facts is not None else {}
        wanted = {i: value for i, value in enumerate(copies[: self.tracked]) if getattr(value, "requires_grad", False)}
        # A write in place moves a tensor's edge, and the gradient of what came in is the one to compare.
        edges = [torch.autograd.graph.get_gradient_edge(value) for value in wanted.values() if self.cotangents]
        with streams.kept(), _grad_mode_kept():
            streams.set_state(self.state)
            if seed is not None:
                streams.seed(seed)
            if self.is_replayed:
                torch.compiler.cudagraph_mark_step_begin()
            with streams.drawing(), context():
                outputs = leaves(function(*copies))
            drew = seed is None and not all(map(torch.equal, streams.state(), self.state))
            self.is_random |= drew
            found: Results = {("value", i): _snapshot(value) for i, value in enumerate(outputs)}
            found |= {("tangent", i): part for i, value in enumerate(outputs) if (part := tangent(value)) is not None}
            tensors = (i for i, value in enumerate(copies) if isinstance(value, torch.Tensor) and i not in shared)
            found |= {("mutation", i): _snapshot(copies[i]) for i in tensors}
            between = streams.state() if edges and facts is not None else []
            gradients = dict(zip(wanted, self._gradients(outputs, edges, context), strict=False))
            self.draws_in_backward = not all(map(torch.equal, streams.state(), between))
            found |= {("gradient", i): torch.zeros_like(wanted[i]) if g is None else g for i, g in gradients.items()}
            if facts is not None:
                facts |= ask.of_outputs(outputs, copies[: self.tracked])
                facts[ask.DRAWS] = "advances the random generator" if drew else "leaves the random generator alone"
                for position, before in sums.items():
                    facts |= ask.of_writing(position, checksum(copies[position]) != before)
                if self._differentiates_all(outputs, wanted):
                    for position, gradient in gradients.items():
                        facts |= ask.of_gradient(position, gradient)
        return map_leaves(_copied, found) if self.is_replayed else found

    def raises(self, function: Callable[..., Any]) -> bool:
        try:
            self.run(function)
        except Exception:
            return True
        return False

    def _differentiates_all(self, outputs: list[Any], wanted: Collection[int]) -> bool:
        """A compiled graph has one backward pass. For a result that nobody differentiates, it takes zeros."""
        tracked = {i for i, value in enumerate(outputs) if getattr(value, "requires_grad", False)}
        return tracked <= set(self.cotangents) and not set(wanted) & set(self.written)

    def _gradients(self, outputs: list[Any], edges: list[Any], context: Callable[[], Any]) -> Any:
        given = {
            i: value for i, value in sorted(self.cotangents.items()) if getattr(outputs[i], "requires_grad", False)
        }
        if not given or not edges:
            return ()
        generator = torch.Generator().manual_seed(0)
        for position, value in given.items():
            if value is None:
                value = torch.randn(outputs[position].shape, generator=generator, dtype=torch.float32, device="cpu")
            given[position] = value.to(outputs[position])
        with (
            torch.autocast("cpu", enabled=False),
            torch.autocast("cuda", enabled=False),
            self.streams.drawing(),
            context(),
        ):
            return torch.autograd.grad([outputs[i] for i in given], edges, list(given.values()), allow_unused=True)


def _copied(value: Any) -> Any:
    return value.clone() if isinstance(value, torch.Tensor) else value


def _snapshot(value: Any) -> Any:
    return value.detach() if isinstance(value, torch.Tensor) else value
