"""One spell of watching: its options, its captures, and its account of what it did and did not check."""

import contextlib
import multiprocessing.util
import os
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any

from torchrepro_minify.probe.internals import arming
from torchrepro_watch.capturing import shelf
from torchrepro_watch.capturing.flight import Flight
from torchrepro_watch.checking import signals
from torchrepro_watch.checking.pace import Pace

if TYPE_CHECKING:
    from torchrepro_minify.probe.printing.tensors import Keeper
    from torchrepro_watch.capturing.packing import Parcel

_MAX_CAPTURES = 10
"""Of one process. A fault that shows in every graph must not fill the disk."""
_MAX_REASONS = 8
"""That the last line spells out."""


class _Entered(threading.local):
    def __init__(self) -> None:
        self.contexts: list[Any] = []


_entered = _Entered()


def say(text: str) -> None:
    """Not a Python warning, which a filter can make an error."""
    with contextlib.suppress(OSError, ValueError):
        print(f"torchrepro: {text}", file=sys.stderr, flush=True)


@dataclass(eq=False)
class Session:
    """As a context, it surrounds all of the watch's own work.

    No code of the script's runs inside: signals wait, and function modes are off. So an error in there is the watch's
    own, and is swallowed with one warning.
    """

    out: Path
    overhead: float
    submits: bool
    keeps_values: bool
    every: int | None
    stops: bool
    started: float = field(default_factory=time.time)
    captures: dict[str, Path | None] = field(default_factory=dict)
    """By the name of each fault. None where it could not be written, or another process wrote it."""
    counts: Counter[str] = field(default_factory=Counter)
    unchecked: dict[str, None] = field(default_factory=dict)
    longest_gap: int = 0
    """The most runs in a row of one graph that were not compared."""
    failure: str = ""
    """Why the watch could not start."""
    is_open: bool = True
    _flight: Flight | None = None
    _pid: int = 0
    _unraised: str = ""
    _has_warned: bool = False

    def __post_init__(self) -> None:
        self.pace = Pace(self.overhead)
        os.register_at_fork(after_in_child=self._forget_the_parent)

    def __enter__(self) -> None:
        signals.hold()
        _entered.contexts.append(context := arming.without_function_modes())
        context.__enter__()

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: TracebackType | None) -> bool:
        _entered.contexts.pop().__exit__(None, None, None)
        if isinstance(error, Exception):
            self.counts["errors"] += 1
            if not self._has_warned:
                self._has_warned = True
                say(f"warning: the watch met an error, and the run goes on: {type(error).__name__}: {str(error)[:300]}")
        signals.release()
        return isinstance(error, Exception)

    def give_up(self, error: Exception) -> None:
        self.failure = f"{type(error).__name__}: {str(error)[:300]}"
        say(f"WARNING: {self.account()} The run goes on.")
        self._close_at_exit()

    def _close_at_exit(self) -> None:
        """A child of `multiprocessing` runs finalisers, but no `atexit`."""
        multiprocessing.util.Finalize(None, self.close, exitpriority=0)

    def _forget_the_parent(self) -> None:
        if self._flight:
            self._flight.leave()
        self._flight, self.counts, self.unchecked = None, Counter(), {}

    @property
    def flight(self) -> Flight | None:
        """Started by a process's first compilation."""
        if self._pid != os.getpid() and self.is_open:
            self._pid = os.getpid()
            self._close_at_exit()
            with self:
                self._flight = Flight(self.out, self.started, self.submits)
        return self._flight

    def leave_out(self, what: str) -> None:
        self.unchecked[what] = None

    def capture(self, name: str, pack: "Callable[[Keeper], Parcel]") -> Path | None:
        """Once for each name."""
        from torchrepro_minify.probe.printing.tensors import Keeper
        from torchrepro_watch.capturing.packing import MAX_VALUE_BYTES, Outline

        if name in self.captures:
            return self.captures[name]
        if len(self.captures) >= _MAX_CAPTURES and not name.startswith("saved"):
            self.leave_out(f"faults after the first {_MAX_CAPTURES}")
            return None
        self.captures[name] = None
        with self, tempfile.TemporaryDirectory(prefix="torchrepro-values-") as folder:
            parcel = pack(Keeper(folder, MAX_VALUE_BYTES) if self.keeps_values else Outline(""))
            values = [Path(folder, key) for key in parcel.value_keys]
            sizes = [path.stat().st_size for path in values]
            say(parcel.summary)
            if self.stops and not name.startswith(("saved", "error")):
                self._unraised = parcel.summary
            path = self.captures[name] = shelf.store(self.out, name, parcel.manifest(sizes), values, self.started)
            if path:
                say(f"Captured in {path}. {parcel.contents(sizes)} For a repro: torchrepro run {path}")
            if path and self.submits and self.flight:
                self.flight.send(path)
        return self.captures[name]

    def stop_if_asked(self) -> None:
        """Only between the script's calls, where an exception leaves nothing of torch's half done."""
        if summary := self._unraised:
            self._unraised = ""
            raise RuntimeError(f"torchrepro stops the run, as it was asked to. {summary} {self._outcome()}")

    def _outcome(self) -> str:
        """It speaks of no fault only as far as it looked."""
        counts, made = self.counts, [str(path) for path in self.captures.values() if path]
        if self.captures:
            return f"Captured: {', '.join(made)}." if made else "No capture here."
        if not counts["compared"]:
            return "Nothing was compared, so a wrong result would not have shown."
        if never := max(0, counts["graphs"] - counts["compared graphs"]):
            return f"{never:,} graph(s) went unchecked. The comparisons of the rest found nothing."
        return "Those checks found nothing." if self.unchecked or counts["errors"] else "No fault showed."

    def account(self) -> str:
        counts, reasons = self.counts, list(self.unchecked)
        if self.failure:
            return f"Nothing is watched, since the watch could not start ({self.failure})."
        if not (counts["frames"] or counts["runs"] or counts["errors"] or self.captures or reasons):
            return "Nothing was compiled while it watched."
        left_out = [*reasons[:_MAX_REASONS], "the Python that Dynamo rewrites around its graphs"]
        left_out += [f"{len(reasons) - _MAX_REASONS:,} more thing(s)"] if reasons[_MAX_REASONS:] else []
        left_out += [f"{counts['too large']:,} run(s) whose check might not have fitted in memory"] * bool(
            counts["too large"]
        )
        left_out += [f"what {counts['errors']:,} error(s) of the watch's own hid"] if counts["errors"] else []
        return (
            f"Of {counts['runs']:,} runs of {counts['graphs']:,} compiled graph(s), {counts['scanned']:,} were scanned "
            f"for NaN and infinity, {counts['compared']:,} compared with eager, "
            f"and {counts['gradients']:,} in gradients too. {self._coverage()}{self._outcome()} "
            f"Not checked: {'; '.join(left_out)}."
        )

    def _coverage(self) -> str:
        counts, said = self.counts, ""
        if 0 < counts["compared"] < counts["runs"]:
            share = 100 * counts["compared"] / counts["runs"]
            said += f"That is {share:.2g}%, with at most {self.longest_gap:,} in a row left out. "
        return said + (f"{counts['not finite']:,} scan(s) found NaN or infinity. " if counts["not finite"] else "")

    def close(self, is_quiet: bool = False) -> None:
        if not self.is_open:
            return
        self.is_open, flight, self._flight = False, self._flight, None
        if flight:
            flight.rest()
            flight.leave()
        if not is_quiet:
            say(self.account())
