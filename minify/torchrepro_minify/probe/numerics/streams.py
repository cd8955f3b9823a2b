"""The random generators that the sides of a comparison draw from."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import torch

from ..internals import dispatch


class Declined(BaseException):
    """A check cannot go on without disturbing the run. Nothing on its way up may take it for a graph's error."""


class Streams:
    """The process's own generators, which are put back after each run. No other thread may draw meanwhile."""

    @property
    def generators(self) -> list[Any]:
        """Never that of a GPU that the script has not started."""
        gpus = [torch.cuda.default_generators[torch.cuda.current_device()]] if torch.cuda.is_initialized() else []
        return [torch.default_generator, *gpus]

    def state(self) -> list[Any]:
        return [generator.get_state() for generator in self.generators]

    def set_state(self, state: list[Any]) -> None:
        for generator, part in zip(self.generators, state, strict=False):
            generator.set_state(part)

    def seed(self, seed: int) -> None:
        for generator in self.generators:
            generator.manual_seed(seed)

    def drawing(self) -> Any:
        """The context in which a graph runs."""
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        state = self.state()
        try:
            yield
        finally:
            self.set_state(state)


class PrivateStreams(Streams):
    """Generators that only this check sees. Each op that draws is handed one, in eager and compiled code alike."""

    def __init__(self, is_needed: bool, draws_in_a_body: bool = False) -> None:
        """A graph that is proven not to draw is spared the dispatch mode."""
        self._is_needed, self._draws_in_a_body = is_needed, draws_in_a_body
        self._generators = [torch.Generator(generator.device) for generator in super().generators]

    @property
    def generators(self) -> list[Any]:
        return self._generators

    def drawing(self) -> Any:
        return dispatch.Intercept(self._run, self._run_higher_order) if self._is_needed else contextlib.nullcontext()

    def _run_higher_order(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The compiler's own ops for drawing again in a backward pass would read and set the process's generator."""
        given = dict(enumerate(args)) | kwargs
        if op.name() == "run_and_save_rng_state" and (generator := self._generator_for(given)):
            return generator.get_state(), self._run(args[0], args[1:], kwargs)
        if op.name() == "run_with_rng_state" and (generator := self._generator_for(given | {0: None})):
            with self.kept():
                generator.set_state(args[0])
                return self._run(args[1], args[2:], kwargs)
        if self._draws_in_a_body or "rng" in op.name():
            raise Declined(f"`{op.name()}` draws only from the generator that other threads use")
        return op(*args, **kwargs)

    def _run(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not dispatch.draws(op, args, kwargs):
            return op(*args, **kwargs)
        given = dispatch.by_name(op, args, kwargs)
        if given.get("generator") is not None:
            return op(*args, **kwargs)
        if (sibling := _with_generator(op)) and (generator := self._generator_for(given)):
            return sibling(**given | {"generator": generator})
        if not sibling and (parts := dispatch.decomposition(op)):
            with self.drawing():
                return parts(*args, **kwargs)
        raise Declined(f"`{op}` draws only from the generator that other threads use")

    def _generator_for(self, given: dict[Any, Any]) -> Any:
        tensors = [value.device for value in (given.get("out"), *given.values()) if isinstance(value, torch.Tensor)]
        device = torch.device(given.get("device") or next(iter(tensors), "cpu"))
        fitting = (one for one in self._generators if one.device.type == device.type)
        return next((one for one in fitting if device.index in (None, one.device.index)), None)


@functools.cache
def _with_generator(op: Any) -> Any:
    """The overload that takes the same arguments and a generator, or None."""

    def arguments(overload: Any) -> dict[str, str]:
        return {argument.name: str(argument.type) for argument in overload._schema.arguments}

    def others(overload: Any) -> dict[str, str]:
        return {name: kind for name, kind in arguments(overload).items() if name != "generator"}

    overloads = (getattr(op.overloadpacket, name) for name in op.overloadpacket.overloads())
    return next((one for one in overloads if "generator" in arguments(one) and others(one) == others(op)), None)
