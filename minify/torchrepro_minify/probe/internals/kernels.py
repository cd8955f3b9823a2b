"""Builds each C++ kernel once in a job.

A kernel's file is named by a hash of its source and its compiler flags, so unlike a cached graph it can neither fake
a fault nor hide one.
"""

import contextlib
import os
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import batches

_KERNEL = ".main.so"


def share(folder: str) -> None:
    from torch._inductor.cpp_builder import CppBuilder

    real = CppBuilder.build

    def is_built(target: Path) -> bool:
        if is_kept := (kept := Path(folder, target.name)).exists():
            _copy_whole(kept, target)
        return is_kept

    def deliver(built: Path, target: Path) -> None:
        _copy_whole(built, Path(folder, target.name))
        _copy_whole(built, target)

    def build(builder: Any) -> None:
        if not (target := Path(builder.get_target_file_path())).name.endswith(_KERNEL):
            real(builder)
        elif not is_built(target):
            real(builder)
            _copy_whole(target, Path(folder, target.name))

    CppBuilder.build = build
    batches.gather(is_built, deliver)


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
