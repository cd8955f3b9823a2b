"""Runs one side of a comparison on its own copy of the arguments, and collects all that it produced."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from ..internals.graphs import leaves
from .clones import clone_arguments

Key = tuple[str, int]
"""`value` and an output's position, or `mutation` or `gradient` and an argument's."""


def random_state() -> list[Any]:
    return [torch.get_rng_state(), *([torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else [])]


def set_random_state(state: list[Any]) -> None:
    torch.set_rng_state(state[0])
    if state[1:]:
        torch.cuda.set_rng_state(state[1])


@contextlib.contextmanager
def random_state_kept() -> Iterator[None]:
    state = random_state()
    try:
        yield
    finally:
        set_random_state(state)


@dataclass
class Call:
    arguments: Sequence[Any]
    mutated: Collection[int] | None = None
    differentiated: Collection[int] = ()
    """The outputs that get a cotangent: seeded random values, or ones if `summed`."""
    summed: bool = False
    tracked: int | None = None
    """Gradients are compared for this many of the first arguments."""
    state: list[Any] = field(default_factory=random_state)
    is_random: bool = False

    def run(
        self,
        function: Callable[..., Any],
        context: Callable[[], Any] = contextlib.nullcontext,
        convert: Callable[[Any], Any] | None = None,
        seed: int | None = None,
    ) -> dict[Key, Any]:
        """`context` surrounds the function and its backward pass, but not the copying or the cotangents."""
        arguments = clone_arguments(self.arguments, self.mutated)
        copies = [convert(value) for value in arguments] if convert else arguments
        wanted = {i: value for i, value in enumerate(copies[: self.tracked]) if getattr(value, "requires_grad", False)}
        # A write in place moves a tensor's edge, and the gradient of what came in is the one to compare.
        edges = [torch.autograd.graph.get_gradient_edge(value) for value in wanted.values() if self.differentiated]
        with random_state_kept():
            set_random_state(self.state)
            if seed is not None:
                torch.manual_seed(seed)
            with context():
                outputs = leaves(function(*copies))
            self.is_random |= not all(map(torch.equal, random_state(), self.state)) and seed is None
            found: dict[Key, Any] = {("value", i): _snapshot(value) for i, value in enumerate(outputs)}
            found |= {("mutation", i): _snapshot(value) for i, value in enumerate(copies) if self._may_change(i, value)}
            sources = [outputs[i] for i in self.differentiated if getattr(outputs[i], "requires_grad", False)]
            if sources and edges:
                gradients = self._gradients(sources, edges, context)
                for (i, value), gradient in zip(wanted.items(), gradients, strict=True):
                    found["gradient", i] = torch.zeros_like(value) if gradient is None else gradient
        return found

    def _may_change(self, position: int, value: Any) -> bool:
        return isinstance(value, torch.Tensor) and (
            self.mutated is None or position in self.mutated or _is_small(value)
        )

    def _gradients(self, sources: list[Any], edges: list[Any], context: Callable[[], Any]) -> Any:
        generator = torch.Generator().manual_seed(0)
        cotangents = [
            torch.ones_like(source)
            if self.summed
            else torch.randn(source.shape, generator=generator, dtype=torch.float32, device="cpu").to(source)
            for source in sources
        ]
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False), context():
            return torch.autograd.grad(sources, edges, cotangents, allow_unused=True)


def _is_small(tensor: Any) -> bool:
    return bool(tensor.numel() <= 2**16)


def _snapshot(value: Any) -> Any:
    return value.detach() if isinstance(value, torch.Tensor) else value
