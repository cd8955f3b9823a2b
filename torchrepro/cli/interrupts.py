"""Ctrl-C once winds a job up with the best repro so far. Twice aborts."""

import _thread
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def winding_up(on_stop: Callable[[], None], *, also_on_terminate: bool) -> Iterator[threading.Event]:
    """Yield an event that the first signal sets. The second raises `KeyboardInterrupt`."""
    stop = threading.Event()

    def handle(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()
        # The handler may have interrupted a write to the terminal, so it must not write itself. `Thread.start` would
        # wait on a lock, which a second signal leaves broken.
        _thread.start_new_thread(on_stop, ())

    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if also_on_terminate else (signal.SIGINT,)
    # Under nohup, a closed terminal is no reason to stop.
    wanted = [number for number in numbers if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, handle) for number in wanted}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def leaving_no_children() -> Iterator[None]:
    """An aborted engine may not get to stop the script and the compilers that it started."""
    before = set(psutil.Process().children(recursive=True))
    try:
        yield
    finally:
        for child in set(psutil.Process().children(recursive=True)) - before:
            with suppress(psutil.Error):
                child.kill()
