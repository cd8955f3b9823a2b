"""What ran of the code that a repro cannot import: the user's, and that of libraries."""

import contextlib
import dis
import functools
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType, FrameType, FunctionType
from typing import Any

import torch

from .. import is_ours


@dataclass
class Coverage:
    lines: set[tuple[str, int]] = field(default_factory=set)
    functions: set[tuple[str, int]] = field(default_factory=set)
    """Each by its first line."""
    names: set[str] = field(default_factory=set)
    """All that those lines mention, in strings too. Any of them may be an attribute that they read."""

    def note(self, frame: FrameType) -> None:
        self.functions.add((frame.f_code.co_filename, frame.f_code.co_firstlineno))
        self.note_a_line(frame)

    def note_a_line(self, frame: FrameType) -> None:
        """Of a function that need not have run as a whole."""
        self.lines.add((frame.f_code.co_filename, frame.f_lineno))
        self.names.update(_names_by_line(frame.f_code).get(frame.f_lineno, ()))

    def add_all_of(self, code: CodeType) -> None:
        self.functions.add((code.co_filename, code.co_firstlineno))
        self.lines.update((code.co_filename, line) for *_, line in code.co_lines() if line)
        self.names.update(code.co_names, _strings(code.co_consts))
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                self.add_all_of(constant)

    def stored(self) -> dict[str, list[Any]]:
        return {name: sorted(items) for name, items in vars(self).items()}

    @staticmethod
    def loaded(stored: dict[str, list[Any]]) -> "Coverage":
        return Coverage(set(map(tuple, stored["lines"])), set(map(tuple, stored["functions"])), set(stored["names"]))


def _lines_by_offset(code: CodeType) -> dict[int, int | None]:
    return {offset: line for start, end, line in code.co_lines() for offset in range(start, end, 2)}


@functools.cache
def lines_that_store(code: CodeType, name: str) -> set[int | None]:
    lines, instructions = _lines_by_offset(code), dis.get_instructions(code)
    return {lines.get(own.offset) for own in instructions if own.opname.startswith("STORE_") and own.argval == name}


@functools.cache
def _names_by_line(code: CodeType) -> dict[int | None, set[str]]:
    lines = _lines_by_offset(code)
    names: dict[int | None, set[str]] = defaultdict(set)
    for instruction in dis.get_instructions(code):
        if instruction.opcode in dis.hasname or instruction.opcode in dis.hasconst:
            names[lines.get(instruction.offset)].update(_strings([instruction.argval]))
    return names


def _strings(constants: Any) -> Iterator[str]:
    for constant in constants:
        if isinstance(constant, str):
            yield constant
        elif isinstance(constant, tuple | frozenset):
            yield from _strings(constant)


def is_importable(module: str | None) -> bool:
    top = (module or "").partition(".")[0]
    return top in ("torch", "numpy") or (top in sys.stdlib_module_names and top != "__main__")


def is_copied(function: Any) -> bool:
    """By where its code lives, since a wrapper takes the `__module__` of what it wraps."""
    return isinstance(function, FunctionType) and _is_foreign(function.__code__, function.__globals__)


def runs_copied_code(frame: FrameType) -> bool:
    return _is_foreign(frame.f_code, frame.f_globals)


def _is_foreign(code: CodeType, names: dict[str, Any]) -> bool:
    return not (is_ours(code.co_filename) or code.co_filename.startswith("<")) and not is_importable(
        names.get("__name__")
    )


def _is_asked_from_outside_torch() -> bool:
    frame = __import__("sys")._getframe(1)  # This runs with the globals of the function whose code it replaces.
    while frame.f_code.co_name.endswith("_compiling"):
        frame = frame.f_back
    return not frame.f_globals.get("__name__", "").startswith("torch.")


@contextlib.contextmanager
def as_if_compiling(is_on: bool = True, is_exporting: bool = False) -> Iterator[None]:
    """Libraries take other branches under Dynamo. They import these functions by name, so the code is replaced."""
    questions = [torch.compiler.is_compiling, torch.compiler.is_dynamo_compiling] if is_on else []
    questions += [torch.compiler.is_exporting] if is_exporting else []
    codes = [question.__code__ for question in questions]
    for question in questions:
        question.__code__ = _is_asked_from_outside_torch.__code__
    try:
        yield
    finally:
        for question, code in zip(questions, codes, strict=True):
            question.__code__ = code
