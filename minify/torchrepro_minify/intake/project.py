"""A project that is ready to run, and the way back from its files to what the user wrote."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from torchrepro_minify.contract.errors import BadInputError
from torchrepro_minify.contract.report import Excerpt, Location
from torchrepro_minify.intake.codebase import is_tooling
from torchrepro_minify.intake.source import Source, read_source

_CONTEXT_LINES = 3
_ENGINE = Path(__file__).parents[1]


@dataclass(frozen=True)
class Project:
    root: Path
    """The working directory of the run. It may be the user's own folder, so nothing is ever written there."""
    entry: str
    """A path relative to `root`, or a module's name. Empty for a capture."""
    is_module: bool = False
    is_shell: bool = False
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    """The user's variables, and `PYTHONPATH` where the project's own imports need it."""
    lines: int = 0
    mentions_cuda: bool = False
    capture: Path | None = None
    notes: tuple[str, ...] = ()
    log: str = ""
    """What the input itself says that its author saw."""
    trace_summary: str = ""
    """For an input that only tells of a run: the summary if no fault shows here. There may then be no `entry`."""
    sources: Mapping[Path, Source] = field(default_factory=dict, repr=False)
    """The entry and what it imports, by the path of the file that is run."""
    edits: dict[Path, str | None] = field(default_factory=dict, repr=False)
    """What runs see in place of these files, or None where they see no file."""
    scratch: Path | None = None
    """The job's own folder, where that lies within `root`."""

    @property
    def title(self) -> str:
        """The heading of a post."""
        return next((source.title for source in self.sources.values()), "")

    def text(self, path: Path) -> str:
        """Of one of the `sources`, as it is run."""
        return self.edits.get(path) or self.sources[path].text

    @contextlib.contextmanager
    def edited(self, texts: Mapping[Path, str]) -> Iterator[None]:
        before = dict(self.edits)
        self.edits.update(texts)
        try:
            yield
        finally:
            self.edits.clear()
            self.edits.update(before)

    def locate(self, path: Path, line: int) -> Location | None:
        """Where a line of a file that ran stands in the upload, or None for a file that is not the user's."""
        if self.capture:  # It names the user's files, and no others, by relative paths.
            return None if path.is_absolute() or path.suffix != ".py" else Location(file=path.as_posix(), line=line)
        source = self.source(path)
        return None if source is None else source.places.get(line) if self.trace_summary else source.locate(line)

    def excerpts(self, lines: Iterable[tuple[Path, int]]) -> list[Excerpt]:
        """These lines as the user wrote them, with a little context. Lines that stand close share an excerpt."""
        sources: dict[Path, Source | None] = {}
        cells: dict[tuple[str, int | None], tuple[list[str], set[int]]] = {}
        for path, line in lines:
            if path not in sources:
                sources[path] = self.source(path)
            if not self.trace_summary and (source := sources[path]):
                place = source.locate(line)
                cells.setdefault((place.file, place.cell), (source.written.get(place.cell, []), set()))[1].add(
                    place.line
                )
        return [
            _excerpt(file, cell, written, group)
            for (file, cell), (written, guilty) in cells.items()
            for group in _groups(sorted(guilty))
        ]

    def undefined_names(self) -> list[tuple[str, Location]]:
        """Each name that the entry or its imports use and never define, with its first use in each file."""
        from pyflakes import checker, messages  # Only a run that ended in a NameError pays for this import.

        found: dict[tuple[str, str], Location] = {}
        for source in self.sources.values():
            try:
                complaints = checker.Checker(source.tree, source.name).messages
            except RecursionError:
                continue
            for complaint in sorted(complaints, key=lambda complaint: (complaint.lineno, complaint.col)):
                if isinstance(complaint, messages.UndefinedName):
                    found.setdefault((str(complaint.message_args[0]), source.name), source.locate(complaint.lineno))
        return [(name, location) for (name, _), location in found.items()]

    def source(self, path: Path) -> Source | None:
        """Also one that nothing was seen to import. None for a file that is not the user's."""
        path = Path(os.path.normpath(self.root / path))
        if not path.is_relative_to(self.root):
            path = path.resolve()
        if path in self.sources:
            return self.sources[path]
        if self.capture or not path.is_relative_to(self.root) or path.suffix != ".py":
            return None
        name = path.relative_to(self.root)
        is_ours = path.is_relative_to(_ENGINE) or (self.scratch and path.is_relative_to(self.scratch))
        if is_ours or any(is_tooling(self.root / folder) for folder in name.parents[:-1]):
            return None
        try:
            return read_source(path, name.as_posix())
        except (OSError, BadInputError):
            return None


def _groups(numbers: list[int]) -> list[list[int]]:
    groups: list[list[int]] = []
    for number in numbers:
        if groups and number - groups[-1][-1] <= 2 * _CONTEXT_LINES + 1:
            groups[-1].append(number)
        else:
            groups.append([number])
    return groups


def _excerpt(file: str, cell: int | None, written: list[str], guilty: list[int]) -> Excerpt:
    start = max(1, guilty[0] - _CONTEXT_LINES)
    text = "\n".join(written[start - 1 : guilty[-1] + _CONTEXT_LINES]).rstrip()
    return Excerpt(start=Location(file=file, cell=cell, line=start), text=text, guilty=guilty)
