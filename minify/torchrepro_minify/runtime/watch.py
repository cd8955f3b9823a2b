"""Watches a running process tree until it ends or passes a limit, and leaves nothing of it behind."""

import contextlib
import os
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

from torchrepro_minify.runtime.run import Ending, Position
from torchrepro_minify.wire.plan import SAMPLE_SIGNAL, STOP_FILE

_SURVEY_SECONDS = 0.4
_SAMPLES, _SAMPLE_SECONDS = 6, 0.25
_MAX_OUTPUT_BYTES = 64 * 2**20
_STARVED = 3
"""A process that gets no core is not hung, until this many times the patience has passed."""
_ALLOWED_SECONDS, _ALLOWED_SHARE, _ALLOWED_PER_OP = 60, 0.25, 0.5
"""Of the process's own CPU time. The C++ compiler is left out, since it is slow for any graph."""


@dataclass(frozen=True)
class Limits:
    seconds: float
    patience: float | None = None
    """For one compilation or call."""
    settle: float | None = None
    """End the run once it has made calls for this long without compiling anything."""
    memory: int | None = None
    in_proportion: bool = False
    """A compilation out of all proportion to its graph is a hang too: on a slower machine it would be a plain one."""
    first_call: float = 0
    """The run may last this long in place of `seconds`, while its first call has not returned."""
    can_be_stopped: bool = True
    is_unwanted: Callable[[], bool] = bool
    """Asked all the time, since others wait for a run that was only begun in case it were needed."""


class Watch:
    def __init__(self, pid: int, folder: Path, limits: Limits, interrupted: Callable[[], bool]) -> None:
        self.stuck, self.waited, self.position = 0, 0.0, Position()
        self._main, self._folder, self._limits, self._interrupted = psutil.Process(pid), folder, limits, interrupted
        self._tree = {pid: self._main}
        self._started = time.monotonic()
        self._last_compile: float | None = None
        self._spells: dict[int, tuple[float, float, float, float]] = {}
        self._compilations: dict[tuple[int, str, int], float] = {}

    def wait(self) -> Ending:
        try:
            return self._wait()
        finally:
            self._kill()

    def _wait(self) -> Ending:
        surveyed = self._started
        while True:
            has_exited = self._main.status() == psutil.STATUS_ZOMBIE
            if (self._folder / STOP_FILE).exists():
                return "stopped"
            if has_exited:
                return "exit"
            if self._limits.is_unwanted():
                return "interrupted"
            now = time.monotonic()
            if now - surveyed >= _SURVEY_SECONDS:
                surveyed = now
                if ending := self._survey(now):
                    return ending
            time.sleep(min(0.1, 0.005 + (now - self._started) / 50))

    def _survey(self, now: float) -> Ending | None:
        with contextlib.suppress(psutil.Error):
            self._tree |= {child.pid: child for child in self._main.children(recursive=True)}
        self._tree = {pid: process for pid, process in self._tree.items() if process.is_running()}
        if self._interrupted():
            return "interrupted"
        if self._limits.memory and self._resident() > self._limits.memory:
            return "memory"
        if (output := self._folder / "output").exists() and output.stat().st_size > _MAX_OUTPUT_BYTES:
            os.truncate(output, 0)  # Only its end is ever read.
        for path in self._folder.glob("*.status"):
            pid, position = int(path.stem), Position.read(path)
            self.position = max(position, self.position, key=lambda own: own.since)
            # The first run of a backward graph compiles too, which shows only as a long call.
            is_busy = position.phase == "compile" or (position.phase != "script" and now - position.since > 1)
            if is_busy or (position.call and self._last_compile is None):
                self._last_compile = now
            if position.phase != "script" and pid in self._tree and self._has_hung(pid, position, now):
                self._sample(pid)
                return "hang"
        if self._limits.settle and self._last_compile and now - self._last_compile > self._limits.settle:
            return "settled"
        is_in_first_call = self.position.call == 1 and self.position.phase != "script"
        seconds = max(self._limits.seconds, self._limits.first_call * is_in_first_call)
        return "time" if now - self._started > seconds else None

    def _resident(self) -> int:
        """Forked processes share most of their pages, so a sum that looks too large is taken again, exactly."""
        total = sum(_ask(process, lambda p: p.memory_info().rss) for process in self._tree.values())
        if total > (self._limits.memory or total) and len(self._tree) > 1:
            total = sum(_ask(process, lambda p: p.memory_full_info().pss) for process in self._tree.values())
        return int(total)

    def _has_hung(self, pid: int, position: Position, now: float) -> bool:
        """Patience counts the time in which the tree computes or sleeps, not the time in which it waits for a core."""
        if (patience := self._limits.patience) is None:
            return False
        used = sum(_ask(process, lambda p: sum(p.cpu_times()[:4])) for process in self._tree.values())
        since, spent, last_used, last_time = self._spells.get(pid, (0, 0, 0, 0))
        if since != position.since:
            spent = now - position.since
        else:
            waits = any(_ask(p, lambda p: p.status() == psutil.STATUS_RUNNING) for p in self._tree.values())
            spent += min(now - last_time, max(0, used - last_used)) if waits else now - last_time
        self._spells[pid] = (position.since, spent, used, now)
        self.waited = patience
        if spent > patience or now - position.since > _STARVED * patience:
            return True
        may_compile = position.phase == "compile" or (position.phase == "backward" and position.run == 0)
        if not (self._limits.in_proportion and may_compile and position.graph >= 0) or position.is_tuned:
            return False
        self.waited = max(_ALLOWED_SECONDS, _ALLOWED_SHARE * patience, _ALLOWED_PER_OP * position.ops)
        own = _ask(self._tree[pid], lambda p: sum(p.cpu_times()[:2]))
        started = self._compilations.setdefault((pid, position.phase, position.graph), own)
        return min(spent, own - started) > self.waited

    def _sample(self, pid: int) -> None:
        self.stuck = pid
        for _ in range(_SAMPLES):
            with contextlib.suppress(psutil.Error):
                self._tree[pid].send_signal(SAMPLE_SIGNAL)
            time.sleep(_SAMPLE_SECONDS)

    def _kill(self) -> None:
        with contextlib.suppress(psutil.Error):
            if self._main.status() != psutil.STATUS_ZOMBIE:
                self._tree |= {child.pid: child for child in self._main.children(recursive=True)}
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._main.pid, signal.SIGKILL)
        for process in self._tree.values():  # A launcher gives each rank a session of its own.
            with contextlib.suppress(psutil.Error):
                process.kill()


def _ask(process: psutil.Process, question: Callable[[psutil.Process], float]) -> float:
    try:
        return question(process)
    except psutil.Error:  # It has just ended.
        return 0
