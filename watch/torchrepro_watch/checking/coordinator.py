"""What the graphs of one process share: the open session, the call in progress, and the judgements that wait."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from torchrepro_minify.probe.internals import failures, running
from torchrepro_minify.probe.printing.tensors import Keeper
from torchrepro_minify.wire.sightings import Sighting
from torchrepro_watch.capturing.packing import Parcel, digest
from torchrepro_watch.checking import signals
from torchrepro_watch.checking.calls import Entry
from torchrepro_watch.checking.graph import WatchedGraph
from torchrepro_watch.checking.scanning import Scan
from torchrepro_watch.checking.session import Session

CLAIMED = "torchrepro_saw_it"
"""Marks an exception that a graph has answered for, on its way up."""
_RECENT, _MAX_DEFERRED = 16, 256


def is_no_fault(error: BaseException) -> bool:
    """torch is about to catch it, the device is full, or a signal handler raised it, however torch has wrapped that."""
    links = [*failures.unwrap(error), *filter(None, [error.__cause__])]
    return running.is_no_fault(error) or any(map(signals.came_from_a_handler, links))


class _Own(threading.local):
    entry: Entry | None = None
    is_deaf: bool = False
    frame: tuple[Any, dict[str, Any]] | None = None


class Coordinator:
    def __init__(self) -> None:
        self.session: Session | None = None
        self.call = 0
        self.own = _Own()
        self.recent: dict[WatchedGraph, Any] = {}
        """The graphs that ran last, the latest last, each with its runner."""
        self.in_backward: Callable[[Exception], None] | None = None
        """Answers for an error of the backward graph that is running."""
        self._deferred: list[tuple[Callable[[], None], Scan, bool]] = []

    def end(self) -> None:
        if session := self.listening:
            with session:
                self.settle(session, waits=True)
        for twin in self.recent:
            twin.forget()
        self.session, self.recent, self._deferred = None, {}, []

    @property
    def listening(self) -> Session | None:
        session = self.session
        return session if session and session.is_open and not self.own.is_deaf else None

    @property
    def is_in_a_call(self) -> bool:
        return self.own.entry is not None

    @contextlib.contextmanager
    def not_listening(self) -> Iterator[None]:
        before, self.own.is_deaf = self.own.is_deaf, True
        try:
            yield
        finally:
            self.own.is_deaf = before

    def rest(self, session: Session) -> None:
        if flight := session.flight:
            flight.rest()

    def note_run(self, twin: WatchedGraph, runner: Any) -> None:
        self.recent.pop(twin, None)
        self.recent[twin] = runner
        if len(self.recent) > _RECENT:
            del self.recent[oldest := next(iter(self.recent))]
            oldest.forget()

    def defer(self, judge: Callable[[], None], scan: Scan, can_wait: bool = True) -> None:
        self._deferred = [*self._deferred[-_MAX_DEFERRED:], (judge, scan, can_wait)]

    def settle(self, session: Session, waits: bool) -> None:
        """At the end of a backward pass the device has that pass to work on, so waiting for the forward one is free."""
        if self._deferred and (waits or not running.is_in_backward()):
            deferred, self._deferred = self._deferred, []
            for judge, scan, can_wait in deferred:
                judge() if scan.is_ready or (waits and can_wait) else self.defer(judge, scan, can_wait)

    def at_the_end_of_backward(self, session: Session, callback: Callable[[], None]) -> None:
        running.after_this_backward(functools.partial(_at_the_end, self, session, callback))

    def at_the_end(self, session: Session, callback: Callable[[], None]) -> None:
        with session:
            self.settle(session, waits=True)
            callback()

    def capture_error(
        self, session: Session, error: Exception, sighting: Sighting, pack: Callable[[Keeper, str], Parcel]
    ) -> Path | None:
        assert sighting.error
        vars(failures.unwrap(error)[-1])[CLAIMED] = True
        described = sighting.error
        first_line = described.message.strip().partition("\n")[0][:200]
        summary = f"In call {sighting.call}, `{sighting.function}` raises {described.type} when compiled: {first_line}"
        name = digest(described.type, [frame[:2] for frame in described.frames[-2:] + described.user_stack[-1:]])
        return session.capture(f"error-{name}", lambda keeper: pack(keeper, summary))

    def blame_backward(self, session: Session, error: BaseException) -> bool:
        answer, self.in_backward = self.in_backward, None
        if answer:
            self.rest(session)
            if isinstance(error, Exception):
                answer(error)
        return answer is not None


_at_the_end = running.outside_dynamo(Coordinator.at_the_end)
