"""Notes in a few words what each compiled call of an eager run is given, and what becomes of its results."""

from collections.abc import Callable
from typing import Any

import torch

from ...wire.records import Outlined
from ..internals.graphs import leaves
from ..journal import Journal


class Outline:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._said: set[str] = set()
        self._first: tuple[list[Any], list[Any]] | None = None

    def _say(self, deed: str, is_done: object = True) -> None:
        if is_done and deed not in self._said:
            self._said.add(deed)
            self._journal.write(Outlined(deed))

    def call(self, args: Any, proceed: Callable[[], Any]) -> Any:
        given = leaves(args)
        shapes = [value.shape for value in given if torch.is_tensor(value)]
        numbers = [value for value in given if type(value) in (bool, int, float, str)]
        if self._first:
            self._say("calls again")
            self._say("varies its shapes", shapes != self._first[0])
            self._say("varies its numbers", numbers != self._first[1])
        self._first = self._first or (shapes, numbers)
        result = proceed()
        for tensor in filter(torch.is_tensor, leaves(result)):
            self._say("returns a tensor")
            if tensor.grad_fn is not None:
                self._say("tracks a result")
                tensor.grad_fn.register_prehook(lambda _: self._say("differentiates a result"))
        return result
