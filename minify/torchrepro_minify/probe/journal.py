"""What a process tells the controller. Every write reaches the file at once, so a signal loses nothing."""

import faulthandler
import json
import os
import signal
import sys
import time
import traceback
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

SAMPLE_SIGNAL = signal.SIGVTALRM
"""Asks a process for its stack. Scripts have no use for this signal."""
STOP_FILE = "stop"
_STATUS_WIDTH = 96


class Journal:
    """`PID.jsonl` holds the records, and `PID.status` one line, overwritten, that says where the process is now."""

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)
        self._files: dict[tuple[int, str], int] = {}

    def _file(self, suffix: str, flags: int = 0) -> int:
        key = (os.getpid(), suffix)
        if key not in self._files:
            self._files[key] = os.open(self.folder / f"{key[0]}.{suffix}", os.O_WRONLY | os.O_CREAT | flags, 0o600)
        return self._files[key]

    def write(self, kind: str, **fields: Any) -> None:
        line = json.dumps({"kind": kind, "time": time.monotonic(), **fields}, default=repr)
        os.write(self._file("jsonl", os.O_APPEND), line.encode() + b"\n")

    def status(self, phase: str, call: int, graph: int, run: int, since: float) -> None:
        os.pwrite(self._file("status"), f"{phase} {call} {graph} {run} {since:.3f}".ljust(_STATUS_WIDTH).encode(), 0)

    def stop(self, reason: str) -> NoReturn:
        """End this process, and have the controller end the rest of the script."""
        self.write("stop", reason=reason)
        flush_streams()
        (self.folder / STOP_FILE).touch()
        os._exit(0)

    def answer_stack_requests(self) -> Any:
        """Install the handler of `SAMPLE_SIGNAL`, and return it."""

        def sample(_signal: int, frame: FrameType | None) -> None:
            stack = [[f.f_code.co_filename, line, f.f_code.co_name] for f, line in traceback.walk_stack(frame)]
            self.write("stack", frames=stack[::-1])

        def dump_to_own_file() -> None:
            # A kernel that never returns runs no Python handler, but these are written in C.
            faulthandler.register(SAMPLE_SIGNAL, self._file("stack", os.O_APPEND), all_threads=False, chain=True)
            faulthandler.enable(self._file("stack", os.O_APPEND), all_threads=False)

        signal.signal(SAMPLE_SIGNAL, sample)
        dump_to_own_file()
        os.register_at_fork(after_in_child=dump_to_own_file)
        return sample


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        if stream is not None and not getattr(stream, "closed", False):
            stream.flush()
