"""Building each runtime's toolchain in the background. Until it is there, or if it fails, a job builds its own."""

import fcntl
import logging
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from torchrepro_server.periodic import Periodic
from torchrepro_worker.runtimes import Runtime
from torchrepro_worker.sandbox.box import Box
from torchrepro_worker.sandbox.opening import open_box
from torchrepro_worker.sandbox.view import WARM_UP
from torchrepro_worker.slots import Slot
from torchrepro_worker.toolchains import shelf

log = logging.getLogger(__name__)

LOOK_EVERY = 60
TIME_LIMIT = 1800
"""Long, since on a busy machine the build gets very little of the processor."""
TRY_AGAIN_AFTER = 3600


class BuildError(Exception):
    pass


class Builder:
    def __init__(self, slot: Slot) -> None:
        self._slot = slot
        self._next_try: dict[Path, float] = {}
        self._stopping = False
        self._rounds = Periodic("building toolchains", LOOK_EVERY, self.catch_up)

    def start(self) -> None:
        if self._slot.settings.prebuild and not self._slot.settings.engine_script:
            self._rounds.start()

    def stop(self) -> None:
        self._stopping = True
        self._rounds.stop(wait=5)

    def catch_up(self) -> None:
        """Build what is missing, and discard what is out of date."""
        for runtime in self._slot.runtimes:
            try:
                self._provide(runtime)
            except Exception as error:
                if not self._stopping:
                    log.warning(
                        "the toolchain of %s was not built, so each job builds its own: %s", runtime.name, error
                    )

    def _provide(self, runtime: Runtime) -> None:
        folder = shelf.place(self._slot, runtime)
        if self._stopping or (not folder.exists() and time.monotonic() < self._next_try.get(folder, 0)):
            return
        self._next_try[folder] = time.monotonic() + TRY_AGAIN_AFTER
        self._slot.settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        # Workers on one machine share the folder, and one of them builds for all.
        with shelf.locked(folder.parent, fcntl.LOCK_EX) as alone:
            if not alone:
                del self._next_try[folder]
                return
            if not folder.exists():
                self._build(runtime, folder)
            shelf.discard_all_but(folder)

    def _build(self, runtime: Runtime, folder: Path) -> None:
        began = time.monotonic()
        with open_box(self._slot, "cpu", runtime) as box:
            self._run(box, self.command(runtime, box.inside / "work"))
            built = list(box.temp.glob("torchinductor_*"))
            # The engine's warming hides a broken compiler, which it leaves for the user's script to meet.
            if not any(path.suffix in (".gch", ".pch") for each in built for path in each.rglob("*")):
                raise BuildError("torch made no precompiled header. `torchrepro doctor` tries the compiler.")
            if shelf.place(self._slot, runtime) != folder:
                raise BuildError("Its torch or its compiler changed meanwhile.")
            shelf.keep(built, folder)
        log.info("built the toolchain of %s in %.0f s", runtime.name, time.monotonic() - began)

    def command(self, runtime: Runtime, work: Path) -> list[str]:
        return [sys.executable, "-I", str(WARM_UP), str(runtime.python), str(work)]

    def _run(self, box: Box, command: list[str]) -> None:
        process = box.start(command)
        deadline = time.monotonic() + TIME_LIMIT
        while not self._stopping and time.monotonic() < deadline:
            with suppress(subprocess.TimeoutExpired):
                last_line = process.communicate(timeout=0.2)[1].decode(errors="replace").strip().rpartition("\n")[2]
                if process.returncode:
                    raise BuildError(last_line or f"It exited with {process.returncode}.")
                box.kill()
                return
        raise BuildError(f"It did not end within {TIME_LIMIT} s.")
