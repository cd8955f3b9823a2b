"""Checking an upload in a process of its own, under caps on memory and time.

Parsing takes up to 600 times a script's size in memory, never gives it back, and holds the GIL throughout.
"""

import atexit
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import IO

import psutil

from torchrepro_minify import intake
from torchrepro_minify.contract.errors import BadInputError
from torchrepro_minify.contract.options import JobOptions
from torchrepro_server.checking import forker
from torchrepro_server.checking.lanes import weigh
from torchrepro_server.settings import Settings, describe_bytes

_POLL_SECONDS = 0.05
_LESS_CODE = "Move inline data into a file of its own, and clear a notebook's outputs. Or use `torchrepro capture`."


class CheckDiedError(Exception):
    """The process that was checking an upload ended with no answer."""


class _Forker:
    """The API's end of `forker`, which is started when it is first needed, and again if it has died."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        atexit.register(self._stop)

    def fork(self, upload: IO[bytes]) -> Connection:
        ours, theirs = Pipe()
        with self._lock, theirs:
            if self._running is None or self._running[0].poll() is not None:
                self._stop()
                self._running = self._start()
            socket.send_fds(self._running[1], [b"."], [theirs.fileno(), upload.fileno()])
        return ours

    def _start(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            # In a group of its own, so that it can take its children with it, and Ctrl-C does not reach them.
            command = [sys.executable, "-P", "-m", forker.__name__]
            return subprocess.Popen(command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, process_group=0), ours

    def _stop(self) -> None:
        if self._running:
            self._running[1].close()
            self._running[0].wait()


# It holds no state and no settings, so one serves the whole process.
_FORKER = _Forker()


def check_upload(name: str, data: IO[bytes], options: JobOptions, settings: Settings) -> intake.Upload:
    """As `intake.check_upload`. `data` must be a real file."""
    data.flush()
    niceness = 0 if weigh([data]) == "light" else 10
    # The folder is made here, so that it is removed even after the check was killed.
    with tempfile.TemporaryDirectory(prefix="torchrepro-check-") as scratch, _FORKER.fork(data) as child:
        try:
            process = psutil.Process(child.recv())
            child.send(forker.Check(name, options, settings.unpack_limits, settings.max_upload, scratch, niceness))
            while not child.poll(_POLL_SECONDS):
                _enforce_caps(process, child, settings)
            answer: intake.Upload | Exception = child.recv()
        except (EOFError, ConnectionError, psutil.NoSuchProcess):
            raise CheckDiedError from None
    if isinstance(answer, Exception):
        raise answer
    return answer


def _enforce_caps(process: psutil.Process, child: Connection, settings: Settings) -> None:
    with suppress(psutil.NoSuchProcess):
        if process.memory_info().rss > settings.check_memory:
            limit = f"{describe_bytes(settings.check_memory)} of memory"
        elif sum(process.cpu_times()[:2]) > settings.check_seconds:
            limit = f"{settings.check_seconds:g} s of processor time"
        else:
            return
        process.kill()
        child.poll(None)  # Its end closes as it dies. Until then, it may write to its folder.
        raise BadInputError(f"Reading the upload takes more than the limit of {limit}.", _LESS_CODE)
