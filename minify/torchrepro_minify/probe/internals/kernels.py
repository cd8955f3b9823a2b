"""Builds each C++ kernel once in a job.

A kernel's file is named by a hash of its source and its compiler flags, so unlike a cached graph it can neither fake
a fault nor hide one.
"""

import contextlib
import os
import shlex
import shutil
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from . import batches, linking

_KERNEL = ".main.so"


class _Shelf:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def supplies(self, target: Path) -> bool:
        if is_kept := (kept := self._folder / target.name).exists():
            _copy_whole(kept, target)
        return is_kept

    def builds(self, command: Sequence[str], within: Path) -> bool:
        return linking.builds(command, within, self._folder)

    def keep(self, built: Path, target: Path) -> None:
        _copy_whole(built, self._folder / target.name)

    def builds_alone(self, command: str, target: Path) -> bool:
        """The error of a kernel that does not build must be Inductor's own, so a job that has met one leaves it all."""
        if (mark := self._folder / "failed").exists():
            return False
        if not (is_built := self.builds(shlex.split(command), target.parent)):
            mark.touch()
        return is_built


def share(folder: str) -> None:
    from torch._inductor.cpp_builder import CppBuilder

    real, shelf = CppBuilder.build, _Shelf(Path(folder))

    def build(builder: Any) -> None:
        if not (target := Path(builder.get_target_file_path())).name.endswith(_KERNEL):
            real(builder)
        elif not shelf.supplies(target):
            if not shelf.builds_alone(builder.get_command_line(), target):
                real(builder)
            shelf.keep(target, target)

    CppBuilder.build = build
    batches.gather(shelf)


@contextlib.contextmanager
def left_unbuilt() -> Iterator[None]:
    """A compilation ends with an error where its first kernel would be built, after the header that it needs."""
    from torch._inductor.cpp_builder import CppBuilder

    real = CppBuilder.build

    def build(builder: Any) -> None:
        if builder.get_target_file_path().endswith(_KERNEL):
            raise RuntimeError("No kernel is needed.")
        real(builder)

    CppBuilder.build = build
    try:
        yield
    finally:
        CppBuilder.build = real


def _copy_whole(source: Path, target: Path) -> None:
    """A probe may be killed at any moment, and must not leave half a kernel under its name."""
    partial = target.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
    shutil.copy(source, partial)
    partial.replace(target)
