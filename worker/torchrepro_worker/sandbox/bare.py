"""No sandbox: a temporary folder and a clean environment. The job can do all that the worker's user can."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from torchrepro_worker.sandbox.box import Usage
from torchrepro_worker.sandbox.lending import lend
from torchrepro_worker.sandbox.view import View


class Bare:
    def __init__(self, view: View) -> None:
        self.inside = self.outside = Path(tempfile.mkdtemp(prefix="torchrepro-"))
        self.temp = self.inside / "tmp"
        folders = {"HOME": self.inside / "home", "TMPDIR": self.temp}
        for folder in folders.values():
            folder.mkdir()
        self._janitor = _janitor(self.outside)
        for toolchain in view.toolchains:
            lend(toolchain, self.temp)
        self._env = {name: str(folder) for name, folder in folders.items()} | view.env
        self._env["PATH"] += os.pathsep + os.environ.get("PATH", "")
        self._process: subprocess.Popen[bytes] | None = None
        self._seen: set[psutil.Process] = set()

    def start(self, command: Sequence[str], with_input: bool = False) -> subprocess.Popen[bytes]:
        assert self._janitor.stdin
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE if with_input else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=[self._janitor.stdin.fileno()],
            cwd=self.inside,
            env=self._env,
            start_new_session=True,
        )
        self._seen = {psutil.Process(self._process.pid)}
        return self._process

    def usage(self) -> Usage:
        """Scratch is not counted, and memory is that of the largest process, since forks share theirs."""
        memory = tasks = 0
        for process in self._family():
            with suppress(psutil.Error):
                memory = max(memory, process.memory_info().rss)
                tasks += process.num_threads()
        return Usage(memory, tasks, 0)

    def interrupt(self) -> None:
        if self._process:
            self._process.terminate()

    def kill(self) -> None:
        for process in self._family():
            with suppress(psutil.Error):
                process.kill()
        if self._process:
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        if self._process:
            self._process.wait()
        shutil.rmtree(self.outside, ignore_errors=True)
        with self._janitor:
            self._janitor.kill()

    def _family(self) -> set[psutil.Process]:
        """Processes are remembered, so that one whose parent has died is still found."""
        family = {process for process in self._seen if process.is_running()}
        found: set[psutil.Process] = set()
        for process in sorted(family, key=lambda process: process.pid):
            if process not in found:
                with suppress(psutil.Error):
                    found.update(process.children(recursive=True))
        self._seen = family | found
        return self._seen


def _janitor(folder: Path) -> subprocess.Popen[bytes]:
    """Removes the folder of a worker that was killed. Its input ends when both the worker and the command have."""
    return subprocess.Popen(
        ["/bin/sh", "-c", 'read -r _; rm -rf -- "$0"', folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.defpath},
        start_new_session=True,
    )
