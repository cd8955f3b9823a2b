"""The run's end of the sentinel: says what is in flight, and hands over what is to be sent."""

import contextlib
import faulthandler
import json
import mmap
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from torchrepro_watch.capturing import sentinel

_WIDTH = 64
_IDLE = sentinel.IDLE.ljust(_WIDTH).encode()


class Flight:
    def __init__(self, out: Path, started: float, submits: bool) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="torchrepro-watch-"))
        (status := self.scratch / sentinel.STATUS).write_bytes(_IDLE)
        with status.open("r+b") as file:
            self._status = mmap.mmap(file.fileno(), _WIDTH)
        """It is written several times in each step, so that must take no system call and cannot fail."""
        self._dump = None if faulthandler.is_enabled() else (self.scratch / sentinel.DUMP).open("w")
        if self._dump:
            faulthandler.enable(self._dump, all_threads=False)
        top = Path(sentinel.__file__).parents[sentinel.__name__.count(".")]
        command = [sys.executable, "-S", "-m", sentinel.__name__, *map(str, (self.scratch, out, started, submits))]
        # The sentinel inherits the mask. A cluster signals every process of a job, and this one must outlive the rest.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                cwd=self.scratch,
                env=os.environ | {"PYTHONPATH": str(top)},
                bufsize=0,
                start_new_session=True,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        process.wait()
        assert process.stdin
        self._pipe = process.stdin

    def prepare(self, slot: int, name: str, manifest: dict[str, Any]) -> None:
        (self.scratch / f"{slot}.json").write_text(json.dumps([name, manifest]))

    def drop(self, slot: int) -> None:
        (self.scratch / f"{slot}.json").unlink(missing_ok=True)

    def enter(self, phase: str, slot: int, call: int) -> None:
        self._status[:] = f"{phase} {slot} {call} {int(time.time())}".ljust(_WIDTH).encode()

    def rest(self) -> None:
        self._status[:] = _IDLE

    def send(self, capture: Path) -> None:
        self._pipe.write(json.dumps(str(capture)).encode() + b"\n")

    def leave(self) -> None:
        """Also in a forked child, which must not keep its parent's sentinel waiting."""
        if self._dump:
            faulthandler.disable()
            self._dump.close()
        with contextlib.suppress(OSError):
            self._pipe.close()
