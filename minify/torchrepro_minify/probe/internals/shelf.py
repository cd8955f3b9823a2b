"""Where a job keeps the C++ kernels that it has built, under the names that Inductor gave them."""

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
    """A `target` is the path at which Inductor expects a kernel."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def supplies(self, target: Path) -> bool:
        if is_kept := (kept := self._folder / target.name).exists():
            copy_whole(kept, target)
        return is_kept

    def keep(self, target: Path) -> None:
        copy_whole(target, self._folder / target.name)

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
