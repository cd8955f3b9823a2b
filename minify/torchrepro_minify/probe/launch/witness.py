"""Tells how a plain `python repro.py` ended and what it read, without importing torch or changing what runs."""

import atexit
import gc
import os
import sys
from pathlib import Path
from types import TracebackType
from typing import Any

from ...wire.records import Fatal, ReadOutside
from ..errors import describe_error
from ..journal import Journal
from .loading import load_torch_quickly

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/", "/lib/", "/run/")
_CODE = (".py", ".pyc")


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
    load_torch_quickly()
    atexit.register(gc.freeze)  # Python would seek garbage among all of torch's modules as it ends.
    if os.environ.get("TORCHDYNAMO_DISABLE"):  # The compiler reads caches of its own, and would trace the hook.
        sys.addaudithook(on_event)
