"""An engine that is started before its job: it warms a parent, and waits on standard input."""

import contextlib
import os
import select
import signal
import sys
import threading
from pathlib import Path

import psutil

from torchrepro_minify.contract.spec import JobSpec
from torchrepro_minify.job import new_interpreter
from torchrepro_minify.runtime.interpreter import Interpreter
from torchrepro_minify.runtime.progress import Progress


class Standby:
    def __init__(self, python: Path, work: Path) -> None:
        unheard = Progress(float("inf"), lambda _: None, threading.Event())
        self._interpreter = Interpreter(python.absolute(), work.resolve(), unheard)
        self._failed = False
        self._warming = threading.Thread(target=self._warm, daemon=True)

    def wait(self) -> Path | None:
        """Where the job's spec is. With none to come, all that the warming started is ended."""
        self._warming.start()
        if named := sys.stdin.read().strip():
            return Path(named)
        for parent in psutil.Process().children():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(parent.pid, signal.SIGKILL)  # With the compiler that it may be running.
        return None

    def interpreter_for(self, spec: JobSpec, progress: Progress) -> Interpreter:
        """The warm one, or else a new one, which meets and reports whatever made the warming fail."""
        self._warming.join()
        warm = self._interpreter
        if self._failed or _a_child_has_died() or (warm.python, warm.work) != (spec.python, spec.work.resolve()):
            warm.close()
            return new_interpreter(spec, progress)
        warm.progress, warm.memory = progress, spec.memory_limit
        return warm

    def _warm(self) -> None:
        """No step begins once the job has come, since the job may not need it."""
        try:
            if not _is_called() and self._interpreter.facts and not _is_called():
                self._interpreter.warm("inductor")
        except Exception:
            self._failed = True


def _is_called() -> bool:
    return bool(select.select([sys.stdin], [], [], 0)[0])


def _a_child_has_died() -> bool:
    """The parent is the only child, and the first that the kernel kills when memory runs short."""
    return any(child.status() == psutil.STATUS_ZOMBIE for child in psutil.Process().children())
