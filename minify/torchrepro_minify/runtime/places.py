"""From the paths in a journal to places in the user's upload."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from torchrepro_minify.contract.report import Location
from torchrepro_minify.diagnose.finding import Line
from torchrepro_minify.diagnose.identity import torch_file
from torchrepro_minify.intake import Project


def lines_of(frames: Iterable[Sequence[Any]]) -> list[Line]:
    """The frames that are neither torch's nor generated."""
    return [(frame[0], frame[1]) for frame in frames if not torch_file(frame[0]) and not frame[0].startswith("<")]


def innermost(project: Project, *stacks: Sequence[Sequence[Any]]) -> Location | None:
    """The innermost of the user's lines in the first stack that has one."""
    frames = (frame for stack in stacks for frame in reversed(stack) if not frame[0].startswith("<"))
    return next(filter(None, (project.locate(Path(frame[0]), frame[1] or 1) for frame in frames)), None)


def spoken(location: Location | None) -> str:
    if location is None:
        return ""
    return f" at {location.file}{f', cell {location.cell}' if location.cell else ''}, line {location.line}"
