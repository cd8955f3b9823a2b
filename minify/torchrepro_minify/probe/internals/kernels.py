"""Builds each C++ kernel once in a job.

A kernel's file is named by a hash of its source and its compiler flags, so unlike a cached graph it can neither fake
a fault nor hide one. Most of a build is the fixed cost of loading torch's headers, which no cheaper flag avoids.
"""

import contextlib
import os
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_KERNEL = ".main.so"


def share(folder: str) -> None:
    from torch._inductor.cpp_builder import CppBuilder

    real = CppBuilder.build

    def build(builder: Any) -> None:
        target = Path(builder.get_target_file_path())
        kept = Path(folder, target.name)
        if not target.name.endswith(_KERNEL):
            real(builder)
        elif kept.exists():
            _copy_whole(kept, target)
        else:
            real(builder)
            _copy_whole(target, kept)

    CppBuilder.build = build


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
