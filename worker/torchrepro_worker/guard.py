"""Watching a running job from a thread that never waits for the database, and killing it when it must end."""

import time
from dataclasses import dataclass
from typing import Literal

from torchrepro_minify.contract.report import Verdict
from torchrepro_server.periodic import Periodic
from torchrepro_server.settings import Settings, describe_bytes
from torchrepro_worker.chatter import Chatter
from torchrepro_worker.lease import Lease
from torchrepro_worker.sandbox.box import Box


@dataclass(frozen=True)
class Breach:
    verdict: Verdict
    summary: str


class Shutdown:
    """The worker's wish to stop."""

    def __init__(self, grace: float) -> None:
        self._grace = grace
        self._deadline: float | None = None

    def begin(self) -> None:
        self._deadline = self._deadline or time.monotonic() + self._grace

    @property
    def begun(self) -> bool:
        return self._deadline is not None

    @property
    def due(self) -> bool:
        return self._deadline is not None and time.monotonic() >= self._deadline


class Guard:
    def __init__(
        self, box: Box, chatter: Chatter, lease: Lease, shutdown: Shutdown, settings: Settings, budget: float
    ) -> None:
        self._box = box
        self._chatter = chatter
        self._lease = lease
        self._shutdown = shutdown
        self._settings = settings
        self._budget = budget
        self._began = time.monotonic()
        self._interrupted = False
        self.killed_for: Breach | Literal["lease", "shutdown"] | None = None
        self._rounds = Periodic("guard", 0.1, self._patrol)
        self._rounds.start()

    def close(self) -> None:
        self._rounds.stop(wait=None)

    def breach(self) -> Breach | None:
        limits, usage = self._settings, self._box.usage()
        if usage.tasks > limits.sandbox_tasks:
            return _stopped("needs_environment", f"{limits.sandbox_tasks:,} processes and threads")
        if usage.memory > limits.sandbox_memory:
            return _stopped("needs_environment", f"{describe_bytes(limits.sandbox_memory)} of memory")
        if usage.scratch > limits.sandbox_scratch:
            return _stopped("needs_environment", f"{describe_bytes(limits.sandbox_scratch)} of scratch files")
        if self._chatter.flooded:
            return _stopped("inconclusive", f"{describe_bytes(limits.max_logs)} of output")
        if time.monotonic() - self._began > self._budget + limits.max_overrun:
            return _stopped("inconclusive", f"{limits.max_overrun:g} s beyond its budget of {self._budget:g} s")
        return None

    def _patrol(self) -> None:
        if self.killed_for:
            return
        self.killed_for = "lease" if self._lease.lost else "shutdown" if self._shutdown.due else self.breach()
        if self.killed_for:
            self._box.kill()
        elif self._lease.stop_requested and self._chatter.spoke and not self._interrupted:
            self._interrupted = True
            self._box.interrupt()


def _stopped(verdict: Verdict, limit: str) -> Breach:
    return Breach(verdict, f"The job was stopped at the limit of {limit}.")
