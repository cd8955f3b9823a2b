"""A job's progress on standard error: one live line on a terminal, plain lines elsewhere."""

import textwrap
import time
from types import TracebackType
from typing import Self

from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from torchrepro_minify.contract.events import Event
from torchrepro_minify.contract.wording import with_flags
from torchrepro_minify.draft.text import plural, visible

_DOING = {
    "intake": "Reading the input",
    "observe": "Running the script",
    "diagnose": "Diagnosing",
    "capture": "Capturing the fault",
    "reduce": "Shrinking",
    "verify": "Verifying",
    "explain": "Looking for the cure and the cause",
    "report": "Writing the report",
}
_SECONDS_BETWEEN_PLAIN_LINES = 15


def clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}:{rest:02}"


def fitted(text: str, console: Console, indent: int = 0) -> str:
    """`text` for a column that starts at `indent`. Only a terminal gets it wrapped: logs are searched by line."""
    lines = visible(text).split("\n")
    if console.is_terminal:
        width = max(20, console.width - indent)
        wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
        lines = [piece for line in lines for piece in wrapper.wrap(line)]
    return ("\n" + " " * indent).join(lines)


class Progress:
    """Call it with each event."""

    def __init__(self, *, quiet: bool = False, console: Console | None = None) -> None:
        self._console = console or Console(stderr=True, highlight=False)
        self._quiet = quiet
        self._waiting = "Starting"
        self._last: Event | None = None
        self._heard_at = time.monotonic()
        self._printed_at = 0.0
        self._spinner = Spinner("dots", style="cyan")
        self._is_live = self._console.is_terminal and not self._console.is_dumb_terminal and not quiet
        self._live = Live(console=self._console, get_renderable=self._status, transient=True, redirect_stdout=False)

    def __enter__(self) -> Self:
        if self._is_live:
            self._live.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if self._is_live:
            self._live.stop()
            if self._last and not error:
                self._line(self._last.seconds, _DOING[self._last.step], self._last)

    def __call__(self, event: Event) -> None:
        previous, self._last, self._heard_at = self._last, event, time.monotonic()
        if self._quiet:
            return
        if previous is None or previous.step != event.step:
            if not self._is_live:
                self._line(event.seconds, _DOING[event.step], event)
            elif previous:
                self._line(event.seconds, _DOING[previous.step], previous)
        elif not self._is_live and event.kind in ("best", "progress"):
            shrank = (event.ops, event.lines) != (previous.ops, previous.lines)
            if shrank or event.seconds - self._printed_at >= _SECONDS_BETWEEN_PLAIN_LINES:
                self._line(event.seconds, _DOING[event.step], event)
        if event.kind == "log":
            stamp, style = "" if self._is_live else clock(event.seconds), "bold" if event.verdict else "dim"
            self._print(Text(f"{stamp:>7}  {fitted(with_flags(event.text), self._console, 9)}", style=style))

    def waiting(self, reason: str | None) -> None:
        """Why no events come, or None once they may."""
        if reason:
            self._last = None
            if not (self._is_live or self._quiet) and visible(reason) != self._waiting:
                self.say(reason)
        self._waiting = visible(reason or "Starting")

    def say(self, message: str) -> None:
        """A line that is shown even when progress is not."""
        self._print(Text(visible(message)))

    def _line(self, seconds: float, doing: str, event: Event) -> None:
        self._printed_at = seconds
        mark = "✓ " if self._is_live else ""
        self._print(Text.assemble((mark, "green"), _status_line(seconds, doing, event, 7 - len(mark))))

    def _print(self, text: Text) -> None:
        self._console.print(text, soft_wrap=True)

    def _status(self) -> RenderableType:
        event = self._last
        seconds = time.monotonic() - self._heard_at + (event.seconds if event else 0)
        self._spinner.update(text=_status_line(seconds, _DOING[event.step] if event else self._waiting, event, 5))
        return self._spinner


def _status_line(seconds: float, doing: str, event: Event | None, width: int) -> Text:
    counts = []
    if event and event.step in ("capture", "reduce", "verify", "explain"):
        sizes = ((event.ops, "op"), (event.lines, "line"), (event.probes or None, "probe"))
        counts = [plural(count, noun) for count, noun in sizes if count is not None]
    if event and event.kind == "progress" and event.text:
        counts = [visible(event.text)]
    return Text.assemble(
        (f"{clock(seconds):>{width}}  ", "dim"), doing, (f": {', '.join(counts)}" if counts else "", "cyan")
    )
