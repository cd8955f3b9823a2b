"""What the worker needs of a place to run one command in."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen
from typing import Protocol


@dataclass(frozen=True)
class Usage:
    memory: int
    tasks: int
    scratch: int


class Box(Protocol):
    inside: Path
    """The job's folder, as the command sees it."""
    outside: Path
    """The same folder, as the worker sees it. No path under it can be trusted once the command has its job."""
    temp: Path
    """The command's temporary folder, as the worker sees it."""

    def start(self, command: Sequence[str], with_input: bool = False) -> Popen[bytes]:
        """`with_input` makes its standard input a pipe from the worker."""

    def usage(self) -> Usage: ...

    def interrupt(self) -> None:
        """Send SIGTERM to the command alone."""

    def kill(self) -> None:
        """End every process, and wait for that. The folder stays."""

    def close(self) -> None: ...
