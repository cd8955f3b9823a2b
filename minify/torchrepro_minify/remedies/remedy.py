"""One change that might cure a fault, and what is known of the fault when it is proposed."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torchrepro_minify.contract.report import Cause, Report
from torchrepro_minify.intake import Project
from torchrepro_minify.runtime.places import Line
from torchrepro_minify.wire.plan import Plan

Point = tuple[int, int]
"""A line, counted from 1, and a column in UTF-8 bytes, as `ast` gives them."""


@dataclass(frozen=True)
class Edit:
    path: Path
    start: Point
    end: Point
    text: str
    statement: int
    """The line above which a comment on it can stand."""


@dataclass(frozen=True)
class Remedy:
    kinds: tuple[str, ...]
    """Names for it that quote nothing of the script."""
    does: str
    """The change itself, in a sentence. What comes of it is measured."""
    shown: str
    """The code to paste."""
    header: str = ""
    """Statements that go below the imports of the file that compiles."""
    is_private: bool = False
    """The header uses names that another torch need not have."""
    edits: tuple[Edit, ...] = ()
    screen: Plan | None = None
    """How it is tried on the repro, which is far quicker than the script."""
    mark: str = ""
    """A repro that holds this text may show a fault that the remedy itself brought."""
    can_bring_faults: bool = False
    """It changes what is compiled so much that a fault which then shows is no finding."""
    takes_code_out: bool = False
    cause: Cause | None = None
    """Where the fault is, if this cures it."""

    @property
    def is_thorough(self) -> bool:
        """It cures the repro, or leaves the guilty code to eager."""
        return self.screen is not None or self.takes_code_out

    @property
    def placeless(self) -> str:
        """For its comment in the patch, which moves the lines."""
        return re.sub(r" at .+?, line \d+", " below", self.does)

    @property
    def prelude(self) -> str:
        return self.screen.prelude if self.screen else ""


@dataclass(frozen=True)
class Clues:
    project: Project | None
    """None for a capture that came alone."""
    report: Report
    stage: str | None
    arguments: Mapping[str, str] = field(default_factory=dict)
    """Of `torch.compile`, as source text."""
    request: Line | None = None
    """The user's line that asked for the compilation."""
    statements: Sequence[Line] = ()
    """The user's compiled lines that may be guilty, the likeliest first."""
    library: Sequence[Line] = ()
    """The frames in libraries below the first of those, outermost first."""

    @property
    def message(self) -> str:
        return self.report.error.traceback if self.report.error else ""
