"""The box that an idle slot keeps ready, with an engine that has warmed its parent and waits for one job.

A spare has run nothing of any upload, and ends with the job that takes it. So no job sees anything of another.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen

from torchrepro_server.periodic import Periodic
from torchrepro_server.settings import Device
from torchrepro_worker import staging
from torchrepro_worker.guard import Shutdown
from torchrepro_worker.runtimes import Runtime
from torchrepro_worker.sandbox.box import Box
from torchrepro_worker.sandbox.opening import open_box
from torchrepro_worker.sandbox.view import view_for
from torchrepro_worker.slots import Slot
from torchrepro_worker.toolchains import shelf

log = logging.getLogger(__name__)

LOOK_EVERY = 2
TRY_AGAIN_AFTER = 300
"""Or after the next job. A machine that has killed a spare for its memory should not be given another at once."""


@dataclass(frozen=True)
class Spare:
    box: Box
    engine: Popen[bytes]
    surroundings: object
    """As they were when the box was opened."""
    held: ExitStack
    """The box, and the toolchains that it has borrowed."""

    def begin(self, spec: Path) -> Popen[bytes]:
        assert self.engine.stdin
        with suppress(BrokenPipeError), self.engine.stdin as orders:
            orders.write(bytes(spec))
        return self.engine


class Spares:
    """At most one at a time, for the default runtime on the CPU. None while the slot has a job."""

    def __init__(self, slot: Slot, shutdown: Shutdown) -> None:
        self._slot = slot
        self._shutdown = shutdown
        self._spare: Spare | None = None
        self._wanted = True
        self._next_try = 0.0
        self._lock = threading.Lock()
        # A sandbox dies with the thread that opened it, so this one is never stopped.
        self._rounds = Periodic("keeping a spare", LOOK_EVERY, self._provide)

    def start(self) -> None:
        settings = self._slot.settings
        if settings.spare and not settings.engine_script and "cpu" in settings.queues:
            self._rounds.start()

    def close(self) -> None:
        with self._lock:
            self._wanted = False
            self._discard()

    @contextmanager
    def during_job(self, device: Device, runtime: Runtime) -> Iterator[Spare | None]:
        """The spare, if it suits the job. Either way it is gone afterwards, and the next is made."""
        try:
            with self._lock:
                self._wanted = False
                self._discard_if_spoilt()
                if device != "cpu" or runtime != self._slot.runtimes[0]:
                    self._discard()
                spare, self._spare = self._spare, None
            with spare.held if spare else ExitStack():
                yield spare
        finally:
            self._wanted, self._next_try = True, 0
            self._rounds.wake()

    def _provide(self) -> None:
        with self._lock:
            self._discard_if_spoilt()
            if self._spare or not self._wanted or self._shutdown.begun or time.monotonic() < self._next_try:
                return
            try:
                self._spare = _open(self._slot)
            except Exception as error:
                self._pause(f"cannot be made ({error})")

    def _discard_if_spoilt(self) -> None:
        if self._spare is None:
            return
        if (status := self._spare.engine.poll()) is not None:
            self._pause(f"exited with {status}")
            self._discard()
        elif self._spare.surroundings != _surroundings(self._slot):
            self._discard()

    def _discard(self) -> None:
        spare, self._spare = self._spare, None
        if spare:
            spare.held.close()

    def _pause(self, why: str) -> None:
        log.warning("the spare of %s %s, so the next job starts its own engine", self._slot.name, why)
        self._next_try = time.monotonic() + TRY_AGAIN_AFTER


def _open(slot: Slot) -> Spare | None:
    """None without the runtime's toolchain: each spare would build a header of its own, perhaps for no job."""
    runtime, surroundings = slot.runtimes[0], _surroundings(slot)
    with ExitStack() as stack:
        toolchains = stack.enter_context(shelf.borrow(slot, slot.runtimes))
        if shelf.place(slot, runtime) not in toolchains:
            return None
        box = stack.enter_context(open_box(slot, "cpu", runtime, toolchains))
        engine = box.start(staging.standby_command(box, runtime), with_input=True)
        return Spare(box, engine, surroundings, stack.pop_all())


def _surroundings(slot: Slot) -> object:
    """What a box fixes when it is opened, and a parent when it imports. A job must find them as they are now."""
    runtime = slot.runtimes[0]
    view = view_for(slot, "cpu", runtime)
    toolchains = [shelf.place(slot, each) for each in slot.runtimes]
    covered = [path for path in view.hidden if not set(path.parents) & set(view.hidden)]
    # A mount stays with the file that it was made for, when another takes that file's name.
    mounted = {path: path.stat().st_ino for path in (*toolchains, *view.readable, *covered) if path.exists()}
    packages = runtime.torch_folder.parent
    return mounted, packages.exists() and packages.stat().st_mtime_ns
