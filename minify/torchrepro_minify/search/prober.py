"""Runs candidates within the search's share of the budget, and never one twice."""

import contextlib
import json
import threading
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from torchrepro_minify.runtime.card import Card
from torchrepro_minify.runtime.interpreter import Interpreter
from torchrepro_minify.runtime.run import Run
from torchrepro_minify.runtime.sources import third_party_imports
from torchrepro_minify.runtime.watch import Limits
from torchrepro_minify.search.lanes import UnwantedError, unwanted
from torchrepro_minify.search.loop import OutOfTimeError
from torchrepro_minify.wire.differences import Difference
from torchrepro_minify.wire.plan import Plan

EAGER = {"TORCHDYNAMO_DISABLE": "1"}
_MIN_SECONDS, _MIN_EAGER_SECONDS = 90, 5
_VERIFY_SECONDS, _VERIFY_SHARE = 60, 0.3
_OVERTIME_SECONDS = 15
_SLOW_SECONDS = 30


@dataclass(frozen=True)
class Evidence:
    """How a candidate showed the failure."""

    ops: int = 0
    difference: Difference | None = None
    message: str = ""
    compilations: int = 1
    """Of the function that was compiled most often."""


class Prober:
    def __init__(self, interpreter: Interpreter, control: Plan | None = None) -> None:
        self.control = control or Plan(env=EAGER)
        """How a candidate runs with compilation off."""
        self.interpreter, self.progress = interpreter, interpreter.progress
        self._own = threading.local()
        verifying = min(_VERIFY_SECONDS, _VERIFY_SHARE * self.progress.budget)
        self.until = self.progress.budget - verifying - self.progress.reserved
        """The second of the job at which searching must end."""
        self.finished: list[tuple[Plan, Run]] = []
        self._slowest = {True: 0.0, False: 0.0}
        self._runs: dict[tuple[str, str, float | None], Run] = {}
        self._ended: set[str] = set()
        self._loaded: Interpreter | None = None
        self._card = Card()
        self._can_be_stopped = True

    @contextlib.contextmanager
    def overriding(self, overrides: dict[str, Any]) -> Iterator[None]:
        """Forces these on each `torch.compile` of this thread's probes, to ask whether an earlier stage fails."""
        self._own.overrides = overrides
        try:
            yield
        finally:
            self._own.overrides = {}

    @contextlib.contextmanager
    def in_overtime(self, seconds: float = _OVERTIME_SECONDS) -> Iterator[None]:
        """For the few runs that belong to verification, which neither a stop nor the search's own limit ends."""
        before = self.until, self._can_be_stopped
        self.until, self._can_be_stopped = max(self.progress.budget, self.progress.seconds + seconds), False
        try:
            yield
        finally:
            self.until, self._can_be_stopped = before

    @contextlib.contextmanager
    def keeping_libraries_of(self, text: str) -> Iterator[None]:
        """Importing a model library costs more than a probe, so a second parent does it once.

        A library may patch torch as it loads. A candidate that has shed one is therefore forked from the first parent.
        """
        libraries = frozenset(third_party_imports(text)) - set(self.interpreter.facts.modules)
        self._loaded = self.interpreter.with_libraries(libraries) if libraries else None
        try:
            yield
        finally:
            if self._loaded:
                self._loaded.close()
            self._loaded = None

    def _interpreter_for(self, text: str) -> Interpreter:
        if self._loaded and self._loaded.libraries <= set(third_party_imports(text)):
            return self._loaded
        return self.interpreter

    def _run(self, text: str, plan: Plan, compiles: bool, patience: float | None, again: bool) -> Run:
        key = (text, json.dumps(asdict(plan)), patience)
        if key in self._runs and not again:
            return self._runs[key]
        left = self.until - self.progress.seconds
        if left <= 0 or (self._can_be_stopped and self.progress.stop.is_set()):
            raise OutOfTimeError
        # A candidate that takes far longer than any before it has been edited into an endless loop.
        slowest = self._slowest[compiles]
        seconds = max(_MIN_SECONDS if compiles else _MIN_EAGER_SECONDS, 5 * slowest) if slowest else left
        interpreter = self._interpreter_for(text)
        limits = Limits(min(left, seconds + 3 * (patience or 0)), patience, can_be_stopped=self._can_be_stopped)
        limits = replace(limits, is_unwanted=unwanted())
        probe = partial(interpreter.run, plan, limits, text)
        run = self._card.run(probe) if interpreter.facts.cuda else probe()
        if run.ending == "interrupted" and limits.is_unwanted():
            raise UnwantedError
        if run.ending == "interrupted" or (run.ending == "time" and self.progress.seconds >= self.until):
            raise OutOfTimeError
        if run.ending != "time":
            self._slowest[compiles] = max(slowest, run.seconds)
        interpreter.learn_imports(run)
        if compiles:
            self.progress.count_probe()
        elif run.passed:
            self._ended.add(text)
        self._runs[key] = run
        self.finished.append((plan, run))
        return run

    def compiled(self, text: str, plan: Plan, patience: float | None = None, again: bool = False) -> Run:
        return self._run(text, replace(plan, overrides=getattr(self._own, "overrides", {})), True, patience, again)

    def eager(self, text: str, plan: Plan | None = None, is_slow: bool = False) -> Run:
        """These runs compile nothing, and are no probes. One that `is_slow` does more than run the text."""
        return self._run(text, plan or self.control, False, _SLOW_SECONDS if is_slow else None, again=False)

    def ends_in_eager(self, text: str) -> bool:
        """Any earlier eager run of it will do, so this is no control run."""
        return text in self._ended or self.eager(text).passed
