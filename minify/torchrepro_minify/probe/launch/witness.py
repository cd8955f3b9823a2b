"""Tells how a plain `python repro.py` ended and what it read, without importing torch or changing what runs."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import Any

from ...wire.records import Fatal, ReadOutside
from ..errors import describe_error
from ..internals import processor
from ..journal import Journal
from .importing import after_import, around_import

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/", "/lib/", "/run/")
_CODE = (".py", ".pyc")
_LARGE_IMPORTS = ("torch", "torch._dynamo", "torch._inductor.compile_fx")


def _without_collecting(execute: Callable[[], None]) -> None:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        execute()
    finally:
        if was_enabled:
            gc.enable()


def _spare_the_collector() -> None:
    """A third of a short run goes to seeking garbage among torch's modules, as they load and when Python ends.

    While the repro's own code and the compiler run, the collector works as it always does.
    """
    for name in _LARGE_IMPORTS:
        around_import(name, _without_collecting)
    atexit.register(gc.freeze)


def install(folder: str) -> None:
    journal, print_error = Journal(folder), sys.excepthook
    roots = (folder, sys.prefix, sys.base_prefix, *filter(None, sys.path))
    expected = (*_SYSTEM, *(f"{Path(root).resolve()}/" for root in roots))
    known: set[str] = set()

    def on_error(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        print_error(kind, error, traceback)
        journal.write(Fatal(describe_error(error)))

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(arguments[0], int):
            return
        path = str(Path(os.fsdecode(arguments[0])).resolve())
        if path not in known and not path.startswith(expected) and not path.endswith(_CODE):
            known.add(path)  # What the script writes first, it may read back.
            if not arguments[2] & os.O_TRUNC and Path(path).is_file():
                journal.write(ReadOutside(path))

    sys.excepthook = on_error
    _spare_the_collector()
    after_import(processor.MODULE, processor.remember_its_tests)
    if os.environ.get("TORCHDYNAMO_DISABLE"):  # The compiler reads caches of its own, and would trace the hook.
        sys.addaudithook(on_event)
