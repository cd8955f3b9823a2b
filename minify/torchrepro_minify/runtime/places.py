"""From the paths in a journal to places in the user's upload, or in torch."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from torchrepro_minify.contract.report import Location
from torchrepro_minify.intake import Project
from torchrepro_minify.wire.differences import Site
from torchrepro_minify.wire.records import Frame, Raised

Line = tuple[str, int]
_TORCH_FILE = re.compile(r"[/\\]torch[/\\]((?:(?![/\\]torch[/\\]).)+\.py)$")
_STANDARD = re.compile(r"/lib(64)?/python3[\w.]+/(?!(site|dist)-packages/)")
_PLUMBING = ("_dynamo/eval_frame.py", "nn/modules/module.py", "concurrent", "utils/_contextlib.py", "_dynamo/external")


def torch_file(path: str) -> str | None:
    match = _TORCH_FILE.search(path)
    return match[1] if match else None


def is_pythons(path: str) -> bool:
    """Of the standard library."""
    return bool(_STANDARD.search(path))


def torch_frames(frames: Iterable[Frame]) -> list[str]:
    """As `file:function`, without those that every call passes through."""
    names = [f"{file}:{frame.name}" for frame in frames if (file := torch_file(frame.file))]
    return [name for name in names if not name.startswith(_PLUMBING)]


def is_in_a_traced_backward(record: Raised) -> bool:
    """The compiler traces the backward pass in the forward call, and so meets its errors sooner than eager does."""
    return record.phase == "compile" and any(name.startswith("autograd/") for name in torch_frames(record.error.frames))


def lines_of(frames: Iterable[Frame]) -> list[Line]:
    """The frames that are neither torch's nor generated."""
    return [(frame.file, frame.line) for frame in frames if not torch_file(frame.file) and frame.file[:1] != "<"]


def innermost(project: Project, *stacks: Sequence[Frame | Site | Line]) -> Location | None:
    """The innermost of the user's lines in the first stack that has one."""
    frames = (frame for stack in stacks for frame in reversed(stack) if not frame[0].startswith("<"))
    return next(filter(None, (project.locate(Path(frame[0]), frame[1] or 1) for frame in frames)), None)


def spoken(location: Location | None) -> str:
    if location is None:
        return ""
    return f" at {location.file}{f', cell {location.cell}' if location.cell else ''}, line {location.line}"
