"""Keeping a job's lease, on a thread that does nothing else but carry its events."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import TypeVar

from sqlalchemy.exc import SQLAlchemyError

from torchrepro_minify.contract.events import Event
from torchrepro_server.periodic import Periodic
from torchrepro_server.store.attempts import Attempt, LeaseLostError
from torchrepro_server.store.events import MAX_TEXT

Result = TypeVar("Result")


class Lease:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._seconds = attempt.settings.lease
        self._until = time.monotonic() + self._seconds
        self._news: deque[Event] = deque(maxlen=attempt.settings.max_events)
        self._best: str | None = None
        self._beating = threading.Lock()
        self._recording = threading.Lock()
        self.stop_requested = False
        # Far more often than the lease needs: it is also how the worker learns that the job was cancelled.
        self._heart = Periodic(f"job={attempt.job.id} heartbeat", min(0.5, self._seconds / 4), self._beat_while_held)
        self._heart.start()

    @property
    def lost(self) -> bool:
        """Also true when the database has been out of reach for so long that the lease must have run out."""
        return time.monotonic() > self._until

    def record(self, events: Iterable[Event]) -> None:
        with self._recording:
            for event in events:
                if event.kind == "best":
                    self._best = event.text
                self._news.append(event.model_copy(update={"text": event.text[:MAX_TEXT]}))

    def write(self, change: Callable[[], Result]) -> Result:
        """Make a change after the events so far, and try again through an outage that the lease outlasts."""
        deadline = time.monotonic() + self._seconds
        while True:
            try:
                self._beat()
                return change()
            except SQLAlchemyError:
                if self.lost:
                    raise LeaseLostError from None
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.25)

    def close(self) -> None:
        self._heart.stop()

    def _beat_while_held(self) -> None:
        try:
            self._beat()
        except LeaseLostError:
            self._until = 0

    def _beat(self) -> None:
        with self._beating:
            began = time.monotonic()
            with self._recording:
                news, best = list(self._news), self._best
                self._news.clear()
            try:
                self.stop_requested = self._attempt.heartbeat(news, best)
            except SQLAlchemyError:
                with self._recording:
                    self._news.extendleft(reversed(news))
                raise
            with self._recording:
                if self._best is best:
                    self._best = None
            self._until = began + self._seconds
