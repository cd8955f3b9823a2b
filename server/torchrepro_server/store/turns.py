"""Whose turn it is to write.

SQLite has one writer at a time and no queue: whoever finds it busy sleeps, ever longer, and tries again. So a thread
that writes in a loop shuts everyone else out, however short each of its transactions is.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_LONGEST_REST = 0.25
_LONGEST_WAIT = 1.0


class Turns:
    def __init__(self, one_writer: bool) -> None:
        self._one_writer = one_writer
        self._change = threading.Condition()
        self._prompt_writers = 0
        self._bulk_is_writing = False
        self._bulk_queue = threading.Lock()
        self._rested_at = 0.0

    @contextmanager
    def prompt(self) -> Iterator[None]:
        """Waits for no more than the one bulk transaction that is under way."""
        with self._change:
            self._prompt_writers += 1
            self._change.wait_for(lambda: not (self._one_writer and self._bulk_is_writing), _LONGEST_WAIT)
        try:
            yield
        finally:
            with self._change:
                self._prompt_writers -= 1
                self._change.notify_all()

    @contextmanager
    def bulk(self) -> Iterator[None]:
        """One at a time, after this process's prompt writers, and with rests in which other processes can write."""
        with self._bulk_queue:
            time.sleep(max(0, self._rested_at - time.monotonic()))
            with self._change:
                self._change.wait_for(lambda: not self._prompt_writers, _LONGEST_WAIT)
                self._bulk_is_writing = True
            began = time.monotonic()
            try:
                yield
            finally:
                ended = time.monotonic()
                self._rested_at = ended + min(2 * (ended - began), _LONGEST_REST)
                with self._change:
                    self._bulk_is_writing = False
                    self._change.notify_all()
