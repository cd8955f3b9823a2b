"""Where a job keeps what the C++ compiler has built for it."""

import os
import shutil
import threading
from collections.abc import Sequence
from pathlib import Path

from . import linking


def copy_whole(source: Path, target: Path) -> None:
    """A probe may be killed at any moment, and must not leave half a kernel under its name."""
    partial = target.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
    shutil.copy(source, partial)
    partial.replace(target)


class Shelf:
    """A `target` is the path at which Inductor expects a file. It is kept under its own name, unless given another."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def supplies(self, target: Path, name: str = "") -> bool:
        if is_kept := (kept := self._folder / (name or target.name)).exists():
            copy_whole(kept, target)
        return is_kept

    def keep(self, target: Path, name: str = "") -> None:
        copy_whole(target, self._folder / (name or target.name))

    def builds(self, command: Sequence[str], within: Path) -> bool:
        """The linker's stubs are kept here too."""
        return linking.builds(command, within, self._folder)

    def builds_alone(self, command: Sequence[str], within: Path) -> bool:
        """The error of a kernel that does not build must be Inductor's own, so a job that has met one leaves it all."""
        if (mark := self._folder / "failed").exists():
            return False
        if not (is_built := self.builds(command, within)):
            mark.touch()
        return is_built
