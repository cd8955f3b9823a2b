"""A chore that repeats on a thread of its own, and outlives the outages of what it talks to."""

import logging
import threading
from collections.abc import Callable

log = logging.getLogger(__name__)


class Periodic:
    def __init__(self, name: str, seconds: float, chore: Callable[[], object]) -> None:
        self._seconds = seconds
        self._chore = chore
        self._wake = threading.Event()
        self._stopped = False
        self._thread = threading.Thread(target=self._loop, name=name, daemon=True)
        self.failing = False

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def wake(self) -> None:
        self._wake.set()

    def stop(self, wait: float | None = 2) -> None:
        self._stopped = True
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(timeout=wait)

    def _loop(self) -> None:
        while not self._stopped:
            self._wake.clear()
            try:
                self._chore()
            except Exception as error:
                if not self.failing:
                    log.warning("%s failed and will keep trying: %r", self._thread.name, error)
                self.failing = True
            else:
                if self.failing:
                    log.info("%s works again", self._thread.name)
                self.failing = False
            if not self._stopped:
                self._wake.wait(self._seconds)
