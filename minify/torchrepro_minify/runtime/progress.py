"""The job's clock, its counters and its events."""

import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torchrepro_minify.contract.events import Event, Step
from torchrepro_minify.contract.report import Verdict

_ENGINE = Path(__file__).parents[1]


class Progress:
    def __init__(self, budget: float, emit: Callable[[Event], None], stop: threading.Event) -> None:
        self.budget, self.stop = budget, stop
        self.probes = 0
        self.reserved = 0.0
        """The seconds at the end of the budget that a search leaves to the cure."""
        self.step_seconds: dict[str, float] = {}
        self.slips: dict[str, Exception] = {}
        """The errors of our own that the job has survived, by where they were raised."""
        self._emit = emit
        self._started = self._step_started = self._last_event = time.monotonic()
        self._step: Step = "intake"
        self._size: dict[str, int] = {}
        self._lock = threading.Lock()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def left(self) -> float:
        return self.budget - self.seconds

    def _send(self, kind: Any, text: str = "", verdict: Verdict | None = None) -> None:
        with self._lock:
            self._last_event = time.monotonic()
            seconds = round(self.seconds, 2)
            counters: dict[str, Any] = {"seconds": seconds, "probes": self.probes, **self._size}
            self._emit(Event(kind=kind, step=self._step, text=text, verdict=verdict, **counters))

    def close_step(self) -> None:
        now = time.monotonic()
        self.step_seconds[self._step] = round(self.step_seconds.get(self._step, 0) + now - self._step_started, 2)
        self._step_started = now

    def begin(self, step: Step) -> None:
        """A further fault goes through the earlier steps within `explain`, and its candidates are not announced."""
        if self._step == "explain":
            return
        self.close_step()
        self._step = step
        self._send("step")

    def log(self, text: str, verdict: Verdict | None = None) -> None:
        self._send("log", text, verdict)

    def slipped(self, error: Exception) -> None:
        """The error's message may quote the upload, and its place is enough to find it."""
        frames = traceback.extract_tb(error.__traceback__)
        frame = [frame for frame in frames if Path(frame.filename).is_relative_to(_ENGINE)][-1]
        place = f"{Path(frame.filename).relative_to(_ENGINE)}, line {frame.lineno}"
        if self.slips.setdefault(place, error) is error:
            self.log(f"torchrepro itself raised {type(error).__name__} in {place}. The job goes on without that step.")

    def count_probe(self) -> None:
        with self._lock:
            self.probes += 1
        self.tick(0.5)

    def tick(self, interval: float = 5, doing: Callable[[], str] = str) -> None:
        if time.monotonic() - self._last_event >= interval:
            self._send("progress", doing())

    def best(self, text: str, ops: int, lines: int) -> None:
        if self._step != "explain":
            self._size = {"ops": ops, "lines": lines}
            self._send("best", text)

    def published(self) -> None:
        self._send("published")
