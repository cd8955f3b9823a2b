"""Keeps the script's signal handlers out of the watch's own work.

Python runs a handler between any two steps of the main thread. Inside a check, a handler that saves a checkpoint would
meet the check's modes, and its exception would pass for torch's. So each handler sits behind a gate, and a signal that
comes while the watch works is handed on as soon as that work ends. `signal.getsignal` still shows the script's own.
"""

import contextlib
import ctypes
import importlib
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

_PATIENCE = 0.5
"""Seconds that a signal may wait before a check is cut short. With none, a profiler's ticks would end every check."""
_ACTION_BYTES = 512
"""More than any system's `struct sigaction`."""

_low_level: Any = importlib.import_module("_signal")
_set_handler, _get_handler = _low_level.signal, _low_level.getsignal


class _Own(threading.local):
    depth = 0


_own = _Own()
_waiting: dict[int, tuple["_Gate", float]] = {}


class _Gate:
    def __init__(self, handler: Callable[[int, Any], Any]) -> None:
        self.handler = handler

    def __call__(self, number: int, frame: Any) -> None:
        if _own.depth:
            _waiting.setdefault(number, (self, time.monotonic()))
        else:
            self.handler(number, frame)


def _as_the_script_set_it(handler: Any) -> Any:
    return handler.handler if isinstance(handler, _Gate) else handler


def _set_behind_a_gate(number: int, handler: Any) -> Any:
    return _as_the_script_set_it(_set_handler(number, _Gate(handler) if callable(handler) else handler))


def _get_from_behind_its_gate(number: int) -> Any:
    return _as_the_script_set_it(_get_handler(number))


FUNCTIONS = (_Gate.__call__, _set_behind_a_gate, _get_from_behind_its_gate, _as_the_script_set_it)
"""Those that the script may come to call inside a compiled function."""


@contextlib.contextmanager
def _action_kept(number: int) -> Iterator[None]:
    """Setting a handler resets what the kernel knows: whether calls restart, and a C library's handler on top."""
    library, action = ctypes.CDLL(None), ctypes.create_string_buffer(_ACTION_BYTES)
    is_read = library.sigaction(number, None, action) == 0
    try:
        yield
    finally:
        if is_read:
            library.sigaction(number, action, None)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _install() -> None:
    for number in signal.valid_signals():
        if callable(handler := _get_handler(number)) and not isinstance(handler, _Gate):
            with _action_kept(number):
                _set_handler(number, _Gate(handler))
    _low_level.signal, _low_level.getsignal = _set_behind_a_gate, _get_from_behind_its_gate


def prepare() -> None:
    """Put the gates in, if they are not. Only the main thread may, and only it runs handlers."""
    if _low_level.signal is _set_handler and _is_main_thread():
        _install()


def hold() -> None:
    prepare()
    _own.depth += 1


def release() -> None:
    _own.depth -= 1
    if _waiting and not _own.depth and _is_main_thread():
        _hand_on()


def _hand_on() -> None:
    """Every handler runs, even after one has raised."""
    for number in list(_waiting)[:1]:
        try:
            if waited := _waiting.pop(number, None):
                waited[0](number, sys._getframe())
        finally:
            _hand_on()


def is_overdue() -> bool:
    return any(time.monotonic() - since > _PATIENCE for _, since in list(_waiting.values()))


def came_from_a_handler(error: BaseException) -> bool:
    return any(frame.f_code is _Gate.__call__.__code__ for frame, _ in traceback.walk_tb(error.__traceback__))


os.register_at_fork(after_in_child=_waiting.clear)
