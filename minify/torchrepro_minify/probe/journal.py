"""What a process tells the controller. Every write reaches the file at once, so a signal loses nothing."""

import faulthandler
import json
import os
import signal
import sys
import traceback
from dataclasses import asdict
from pathlib import Path
from time import monotonic
from types import FrameType
from typing import Any, NoReturn

from ..wire.plan import SAMPLE_SIGNAL, STOP_FILE
from ..wire.records import Frame, Record, Sampled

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

    def write(self, record: Record) -> None:
        line = json.dumps({**asdict(record), "kind": type(record).__name__, "time": monotonic()}, default=repr)
        os.write(self._file("jsonl", os.O_APPEND), line.encode() + b"\n")

    def status(self, phase: str, call: int, graph: int, run: int, ops: int, since: float, is_tuned: bool) -> None:
        line = f"{phase} {call} {graph} {run} {ops} {since:.3f} {is_tuned:d}"
        os.pwrite(self._file("status"), line.ljust(_STATUS_WIDTH).encode(), 0)

    def stop(self) -> NoReturn:
        """End this process, and have the controller end the rest of the script."""
        flush_streams()
        (self.folder / STOP_FILE).touch()
        os._exit(0)

    def answer_stack_requests(self) -> Any:
        """Install the handler of `SAMPLE_SIGNAL`, and return it."""

        def sample(_signal: int, frame: FrameType | None) -> None:
            stack = [
                Frame(f.f_code.co_filename, line or 0, f.f_code.co_name) for f, line in traceback.walk_stack(frame)
            ]
            self.write(Sampled(stack[::-1]))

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
