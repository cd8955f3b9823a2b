"""Builds each C++ kernel, and each wrapper of an AOTInductor package, once in a job.

A kernel's file is named by a hash of its source and its compiler flags, so unlike a cached graph it can neither fake
a fault nor hide one.
"""

import contextlib
import hashlib
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import batches
from .shelf import Shelf

_KERNEL, _WRAPPER = ".main.so", ".wrapper.o"
_FOOTER = b"\n// Compile cmd\n"
"""After each build, Inductor appends its commands to a wrapper's source, in comments."""


def _name_by_content(command: str, wrapper: Path) -> str:
    """Its own name may be the user's choice, and does not cover its flags."""
    source = wrapper.with_suffix(".cpp").read_bytes().partition(_FOOTER)[0]
    headers = (path.read_bytes() for path in sorted(wrapper.parent.glob("*.h")))
    parts = [command.replace(str(wrapper.parent), "").encode(), source, *headers]
    return hashlib.sha256(b"\0".join(parts)).hexdigest() + _WRAPPER


def share(folder: str) -> None:
    from torch._inductor.cpp_builder import CppBuilder

    real, shelf = CppBuilder.build, Shelf(Path(folder))

    def build_kernel(builder: Any, target: Path) -> None:
        if not shelf.supplies(target):
            if not shelf.builds_alone(shlex.split(builder.get_command_line()), target.parent):
                real(builder)
            shelf.keep(target)

    def build_wrapper(builder: Any, target: Path) -> None:
        if not shelf.supplies(target, name := _name_by_content(builder.get_command_line(), target)):
            real(builder)
            shelf.keep(target, name)

    def build(builder: Any) -> None:
        if (target := Path(builder.get_target_file_path())).name.endswith(_KERNEL):
            build_kernel(builder, target)
        elif target.name.endswith(_WRAPPER) and target.with_suffix(".cpp").exists():
            build_wrapper(builder, target)
        else:
            real(builder)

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
