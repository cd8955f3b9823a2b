"""`watch()`, on which the other ways in are built."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torchrepro_watch.checking.session import Session
    from torchrepro_watch.checking.start import Switch

DEFAULT_OUT, DEFAULT_OVERHEAD = "torchrepro-captures", 0.03


class Watch:
    """What `watch` returns. As a context, it stops at the end of the block."""

    def __init__(self, switch: "Switch", session: "Session") -> None:
        self._switch, self._session = switch, session

    @property
    def captures(self) -> list[Path]:
        return [path for path in self._session.captures.values() if path]

    @property
    def account(self) -> str:
        """What has been checked so far, and what has not."""
        return self._session.account()

    def save(self, reason: str = "asked for") -> Path | None:
        """Check the latest compiled calls, and capture them whether or not they differ from eager."""
        watcher = self._switch.watcher if self._switch.session is self._session else None
        return watcher.save(str(reason)) if watcher else None

    def save_error(self, error: Exception) -> Path | None:
        """Capture the compiled call that raised this, even if it came before the watch."""
        watcher = self._switch.watcher if self._switch.session is self._session else None
        return watcher.explain_earlier_error(error) if watcher else None

    def discard(self, capture: Path) -> None:
        """Delete it, and capture its fault again if that shows again."""
        self._session.captures = {name: path for name, path in self._session.captures.items() if path != capture}
        capture.unlink(missing_ok=True)

    def set_aside(self, capture: Path) -> Path:
        """Keep it under another name, and capture its fault again if that shows again."""
        kept = capture.replace(capture.with_stem(f"{capture.stem}-aside"))
        self.discard(capture)
        self._session.captures[kept.stem] = kept
        return kept

    def stop(self, quiet: bool = False) -> None:
        if self._switch.session is self._session:
            self._switch.close(quiet)

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def check_options(out: Path, overhead: float, submit: bool, every: int | None) -> None:
    """Now, and not hours later when there is something to write or send."""
    if isinstance(overhead, bool) or not isinstance(overhead, int | float) or not 0 <= overhead <= 1:
        raise ValueError(f"overhead is a share of the run's time, from 0 to 1, and not {overhead!r}.")
    if every is not None and (type(every) is not int or every < 1):
        raise ValueError(f"every is a number of calls, from 1, and not {every!r}.")
    nearest = next(path for path in (out, *out.parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise ValueError(
            f"Captures cannot be written to {str(out)!r}: {str(nearest)!r} is no folder that can be written to."
        )
    if submit and not os.environ.get("TORCHREPRO_URL", "").startswith(("http://", "https://")):
        raise ValueError("To submit captures, set TORCHREPRO_URL to the service's address, and TORCHREPRO_TOKEN.")


def watch(
    out: "str | os.PathLike[str]" = DEFAULT_OUT,
    overhead: float = DEFAULT_OVERHEAD,
    submit: bool = False,
    values: bool = True,
    every: int | None = None,
    stop: bool = False,
) -> Watch:
    """Start watching this process, in place of any earlier watch. Call it before `torch.compile`.

    `overhead` is the share of the run's time that it may take once warm; with 1, every call is compared with eager.
    `submit` sends each capture to TORCHREPRO_URL. Without `values`, captures hold no tensor's values and no Python.
    Each graph is compared at least once in `every` of its runs. With `stop`, a captured fault raises in the script.
    """
    # The sentinel imports this package too, and has no engine in its path.
    from torchrepro_watch.checking.session import Session
    from torchrepro_watch.checking.start import SWITCH

    check_options(folder := Path(out).absolute(), overhead, submit, every)
    SWITCH.open(session := Session(folder, overhead, submit, values, every, stop))
    return Watch(SWITCH, session)
