"""Asks of candidates in order until one holds. Idle cores begin the later ones, and the earliest still wins."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

import psutil

T = TypeVar("T")
E = TypeVar("E")
_LOOK_SECONDS = 0.05
_IDLE_CORES = 0.6
_lane = threading.local()


class UnwantedError(Exception):
    """Ends the work on a candidate that comes after one which has held."""


def unwanted() -> Callable[[], bool]:
    """Tells, from now on, whether the work of this thread has become needless."""
    return getattr(_lane, "is_unwanted", bool)


def _idle_seconds() -> float:
    own = os.sched_getaffinity(0)
    return float(sum(times.idle for core, times in enumerate(psutil.cpu_times(percpu=True)) if core in own))


class _Lanes(Generic[T, E]):
    def __init__(self, items: Iterable[T], ask: Callable[[T], E | None]) -> None:
        self._items, self._ask = iter(items), ask
        self._turn, self._over = threading.Lock(), threading.Event()
        self._taken = 0
        self._ends: dict[int, Exception | None] = {}
        """The positions at which one core would have stopped, with what it would have raised."""
        self._answers: dict[int, tuple[T, E | None]] = {}

    def _end(self, position: int, error: Exception | None = None) -> None:
        self._ends[position] = error
        self._over.set()

    def _step(self) -> None:
        """Making a candidate may take runs too, so it is part of the lane's work."""
        outer, position = unwanted(), -1
        try:
            with self._turn:
                position, self._taken = self._taken, self._taken + 1
                _lane.is_unwanted = lambda: min(list(self._ends), default=math.inf) < position
                if self._over.is_set() or (item := next(self._items, None)) is None:
                    return self._end(position)
            self._answers[position] = item, (answer := self._ask(item))
            if answer is not None:
                self._end(position)
        except Exception as error:
            self._end(position, error)
        finally:
            _lane.is_unwanted = outer

    def lead(self) -> None:
        try:
            while not self._over.is_set():
                self._step()
        finally:
            self._over.set()

    def help(self, has_room: Callable[[], bool]) -> None:
        """What is begun beside a success is wasted, so it must not take a core from other work."""
        while True:
            began, idle = time.monotonic(), _idle_seconds()
            if self._over.wait(_LOOK_SECONDS):
                return
            if _idle_seconds() - idle > _IDLE_CORES * (time.monotonic() - began) and has_room():
                self._step()

    def outcome(self) -> list[tuple[T, E | None]]:
        if error := self._ends[last := min(self._ends)]:
            raise error
        return [self._answers[position] for position in range(last + 1) if position in self._answers]


def up_to_the_first(
    items: Iterable[T], ask: Callable[[T], E | None], workers: int, has_room: Callable[[], bool] = lambda: True
) -> list[tuple[T, E | None]]:
    """The items with their answers, as far as the first whose answer is not None."""
    lanes = _Lanes(items, ask)
    with ThreadPoolExecutor(workers) as pool:
        for _ in range(workers - 1):
            pool.submit(lanes.help, has_room)
        lanes.lead()
    return lanes.outcome()
