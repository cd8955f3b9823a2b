"""The sandbox. A job writes only to two tmpfs mounts, so even a worker that is killed leaves nothing behind."""

import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from torchrepro_server.settings import Settings
from torchrepro_worker.errors import SetupError
from torchrepro_worker.sandbox import accounting
from torchrepro_worker.sandbox.arguments import MADE_UP_FILES, arguments
from torchrepro_worker.sandbox.box import Usage
from torchrepro_worker.sandbox.lending import lend
from torchrepro_worker.sandbox.view import LAUNCHER, View

MEND = "Install bubblewrap 0.8 or later, and allow it user namespaces as docs/security.md describes."
RESTRICTION = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


def mend_for(why: str) -> str:
    if "mount proc" in why:
        return (
            "Part of /proc is covered, as Docker and NVIDIA's toolkit do, and the kernel then mounts no fresh one. "
            "Give the container an uncovered one too, as docker-compose.yml does for its GPU worker."
        )
    if RESTRICTION.exists() and RESTRICTION.read_text().strip() == "1":
        return "AppArmor restricts user namespaces here. Load the profile that docs/security.md names."
    return MEND


class Bubblewrap:
    """It dies with the thread that makes it."""

    inside = Path("/tmp/job")

    def __init__(self, view: View, settings: Settings) -> None:
        self._env = {"HOME": str(self.inside / "home")} | view.env
        self._memory_limit = settings.sandbox_memory
        self._launcher, theirs = socket.socketpair()
        with theirs:
            self._process = _spawn(view, settings, theirs.fileno())
        self._handles = socket.recv_fds(self._launcher, 1, 5)[1]
        if not self._handles:
            self._launcher.close()
            why = self._process.communicate()[1].decode(errors="replace").strip()
            raise SetupError(f"The sandbox does not start: {why.rstrip('.')}.", mend_for(why))
        self._tmp, self._shm, self._proc, self._init, self._command = self._handles
        self.temp = Path(f"/proc/self/fd/{self._tmp}")
        for toolchain, mount in view.toolchains.items():
            lend(toolchain, self.temp, mount)
        self._lent = accounting.scratch(self._tmp)
        self.outside = self.temp / "job"
        (self.outside / "home").mkdir(parents=True)

    def start(self, command: Sequence[str], with_input: bool = False) -> subprocess.Popen[bytes]:
        order = {"command": command, "env": self._env, "cwd": str(self.inside), "with_input": with_input}
        with self._launcher:
            self._launcher.sendall(json.dumps(order).encode())
        return self._process

    def usage(self) -> Usage:
        memory, tasks = accounting.memory_and_tasks(self._proc, self._memory_limit)
        return Usage(memory, tasks, accounting.scratch(self._tmp) + accounting.scratch(self._shm) - self._lent)

    def interrupt(self) -> None:
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._command, signal.SIGTERM)

    def kill(self) -> None:
        # The kernel lets a namespace's first process end only after all of the others.
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._init, signal.SIGKILL)
        select.select([self._init], [], [], 30)

    def close(self) -> None:
        self.kill()
        self._launcher.close()
        with self._process:
            self._process.kill()
        for handle in self._handles:
            os.close(handle)


def _spawn(view: View, settings: Settings, launcher: int) -> subprocess.Popen[bytes]:
    bwrap = shutil.which("bwrap")
    if bwrap is None:
        raise SetupError("bubblewrap is not installed, so there is no sandbox.", MEND)
    with ExitStack() as stack:
        files = {name: os.memfd_create("file") for name in MADE_UP_FILES}
        for name, descriptor in files.items():
            stack.callback(os.close, descriptor)
            os.pwrite(descriptor, MADE_UP_FILES[name].encode(), 0)
        # With room above the limit, the worker sees the limit passed and names it, before writes begin to fail.
        options = arguments(view, settings.sandbox_scratch * 9 // 8, files)
        return subprocess.Popen(
            [bwrap, *options, sys.executable, "-I", "-S", LAUNCHER, str(launcher), str(settings.sandbox_tasks)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=[launcher, *files.values()],
            # --clearenv is not enough: bubblewrap itself is process 1 inside, with its variables in /proc/1/environ.
            env={},
            start_new_session=True,
        )
