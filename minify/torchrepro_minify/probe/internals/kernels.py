"""Builds each C++ kernel once in a job.

A kernel's file is named by a hash of its source and its compiler flags, so unlike a cached graph it can neither fake
a fault nor hide one.
"""

import contextlib
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import batches
from .shelf import Shelf

_KERNEL = ".main.so"


def share(folder: str) -> None:
    from torch._inductor.cpp_builder import CppBuilder

    real, shelf = CppBuilder.build, Shelf(Path(folder))

    def build(builder: Any) -> None:
        if not (target := Path(builder.get_target_file_path())).name.endswith(_KERNEL):
            real(builder)
        elif not shelf.supplies(target):
            if not shelf.builds_alone(shlex.split(builder.get_command_line()), target.parent):
                real(builder)
            shelf.keep(target)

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
