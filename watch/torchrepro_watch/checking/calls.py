"""Calls of a compiled function as source, for the faults that come before any graph or between graphs."""

import contextlib
from typing import Any, NamedTuple

import torch

from torchrepro_minify.probe.internals.hooks import Function
from torchrepro_minify.probe.lifting.copier import Copier
from torchrepro_minify.probe.lifting.foresight import foreseen
from torchrepro_minify.probe.lifting.literals import NoLiteralError
from torchrepro_minify.probe.printing.capture import ambient_contexts
from torchrepro_minify.wire.records import Lift, LiftedCall

_CALLS_A_MODULE = ("forward", "__call__", "_call_impl", "_wrapped_call_impl", "inner")


class Entry(NamedTuple):
    """An outermost call that has begun."""

    function: Function
    args: Any
    kwargs: Any
    arguments: dict[str, Any]
    """Of `torch.compile`."""

    @property
    def target(self) -> Any:
        owner = getattr(self.function, "__self__", None) or getattr(self.function, "__wrapped__", None)
        is_called = getattr(self.function, "__name__", "inner") in _CALLS_A_MODULE
        return owner if isinstance(owner, torch.nn.Module) and is_called else self.function


class Lifter:
    """Each further call comes with what has changed since the one before."""

    def __init__(self, entry: Entry) -> None:
        self._copier = Copier(foreseen([entry.target, entry.args, entry.kwargs]))
        self._function = ""
        self._calls: list[LiftedCall] = []

    def add(self, entry: Entry) -> None:
        with contextlib.suppress(NoLiteralError, RecursionError):
            express = self._copier.express
            self._function = f"fn = {express(entry.target, 'model')}"
            named = [f"{name}={express(value, name)}" for name, value in entry.kwargs.items()]
            arguments = [*map(express, entry.args), *named]
            if not isinstance(entry.target, torch.nn.Module):
                self._copier.refresh(entry.target)
            self._calls.append(LiftedCall(self._copier.take(), arguments, ambient_contexts()))

    @property
    def lift(self) -> Lift | None:
        return Lift(self._function, self._calls, self._copier.sheet.borrowed) if self._calls else None
