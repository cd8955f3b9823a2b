"""Times some of the script's calls compiled and in eager, in turn. The script does not go on after the last."""

import contextlib
import resource
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from ...wire.records import Raced
from ..internals import devices
from ..internals.graphs import leaves
from ..internals.hooks import Function
from .recorder import Graph, Recorder

_ROUNDS, _SECONDS = 15, 10


def _fastest(sides: list[Callable[[], Any]], clock: Callable[[], float]) -> list[float]:
    """The least time of each side: other work on the machine only ever adds to a time."""
    times: list[list[float]] = [[] for _ in sides]
    deadline = time.monotonic() + _SECONDS
    while len(times[0]) < 4 or (len(times[0]) < _ROUNDS and time.monotonic() < deadline):
        for side, taken in zip(sides, times, strict=True):
            started = clock()
            side()
            devices.synchronise()
            taken.append(clock() - started)
    return [min(taken) for taken in times]


def _is_machine_busy() -> bool:
    """Whether this process is made to wait while all of its threads work."""
    block = torch.ones(2**18)
    before, deadline = resource.getrusage(resource.RUSAGE_SELF).ru_nivcsw, time.monotonic() + 0.3
    while time.monotonic() < deadline:
        block.sin_()
    return resource.getrusage(resource.RUSAGE_SELF).ru_nivcsw - before > 10


class RaceRecorder(Recorder):
    def _run(self, graph: Graph, runner: Function, args: Any) -> Any:
        """Journalling a run costs more than a small kernel does, and only the compiled side would pay."""
        return runner(*args)

    def run_call(self, chosen: Function, original: Function, args: Any, kwargs: Any) -> Any:
        if self.call in self.plan.calls:
            self._race(chosen, original, args, kwargs)
        return super().run_call(chosen, original, args, kwargs)

    def _race(self, chosen: Function, original: Function, args: Any, kwargs: Any) -> None:
        def run(function: Function) -> None:
            outputs = leaves(function(*args, **kwargs))
            losses = [value.sum() for value in outputs if getattr(value, "requires_grad", False)]
            if losses and self.plan.backward:
                with contextlib.suppress(RuntimeError):  # The graph behind an argument is freed after one pass.
                    torch.autograd.backward(losses)

        # Threads that wait for a core spin, which makes any parallel kernel look slow.
        if (alone := self.plan.one_thread) is None:
            alone = not torch.cuda.is_initialized() and _is_machine_busy()
        self.plan = replace(self.plan, one_thread=alone)
        if alone:
            torch.set_num_threads(1)
        sides: list[Callable[[], Any]] = [lambda: run(original), lambda: run(chosen)]
        sides[1]()
        compilations = self._compiles.total()
        eager, compiled = _fastest(sides, time.process_time if alone else time.perf_counter)
        if self._compiles.total() == compilations:  # Repeating a call that changes its own guards times the compiler.
            self.journal.write(Raced(self.call, eager, compiled, alone))
        if self.call == max(self.plan.calls):
            self.journal.stop()
