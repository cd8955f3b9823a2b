"""The code under a project's root, and which file imports which."""

import errno
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path, PurePosixPath

from torchrepro_minify.contract.errors import BadInputError
from torchrepro_minify.intake.earlier import listed_artifacts
from torchrepro_minify.intake.source import LONGEST_CODE, Source, read_source

CODE_SUFFIXES = (".py", ".ipynb")
CONFIG_SUFFIXES = (".yaml", ".yml", ".toml", ".json", ".ini", ".cfg", ".gin")
TAKEN_NAMES = sys.stdlib_module_names | {
    *("torch", "functorch", "torchgen", "triton", "numpy", "sympy", "mpmath", "networkx", "jinja2", "filelock"),
    *("fsspec", "setuptools", "typing_extensions", "optree", "dill", "tqdm", "sitecustomize", "usercustomize"),
}
"""A file with one of these names, beside the script, would be imported by torch in place of the real module."""
_MOST_READ = 4 * 2**20
"""Enough for any one training program. It bounds the time and memory that a check of a vast repository takes."""
_WIDEST_FOLDER = 2_000
"""A folder with no code among this many entries is a data set."""
_MOST_ENTRIES = 20_000
"""Beyond this many in all, so is any folder with no code of its own."""


def is_tooling(folder: Path) -> bool:
    """A folder that holds no code of the user's: version control, caches and environments."""
    if folder.name.startswith(".") or folder.name in ("node_modules", "site-packages", "__pycache__", "__MACOSX"):
        return True
    return any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))  # noqa: PTH110 - never raises


def walk(root: Path, suffixes: tuple[str, ...], within: str = ".", apart: Path | None = None) -> list[str]:
    """The user's own files with these suffixes, relative to `root`. Linked folders and data sets are not entered."""
    folders, found, count = [root / within], [], 0
    for folder in folders:
        with suppress(OSError), os.scandir(folder) as listing:
            entries = list(islice(listing, _WIDEST_FOLDER))
            count += len(entries)
            is_crowded = len(entries) == _WIDEST_FOLDER or count > _MOST_ENTRIES
            if is_crowded and folder != folders[0] and not any(e.name.endswith(CODE_SUFFIXES) for e in entries):
                continue
            artifacts = listed_artifacts(folder)
            for entry in (*entries, *listing):
                if entry.is_dir(follow_symlinks=False):
                    folders += [] if is_tooling(path := Path(entry)) or path == apart else [path]
                elif entry.name.lower().endswith(suffixes) and not entry.name.startswith("._") and entry.is_file():
                    found += [] if entry.name in artifacts else [Path(entry).relative_to(root)]
    return [path.as_posix() for path in sorted(found, key=lambda path: (path.parent.parts, path.name))]


class Codebase:
    """Files are named by their path relative to `root`, and read when first asked for. None is ever written."""

    def __init__(self, root: Path, within: str = ".", apart: Path | None = None) -> None:
        """Only the folder `within` is searched for code, and in that not the folder `apart`."""
        self.root, self.within, self.apart = root, within, apart
        self.edits: dict[str, str | None] = {}
        """What a run is to see in place of these files, or None where it is to see no file."""
        self.aliases: dict[str, Path] = {}
        """Files whose own names cannot be shown."""
        self._characters_read = 0
        self._sources: dict[str, Source] = {}
        self._imports: dict[tuple[str, tuple[str, ...]], list[str]] = {}

    def files(self, suffixes: tuple[str, ...]) -> list[str]:
        return walk(self.root, suffixes, self.within, self.apart)

    @cached_property
    def names(self) -> list[str]:
        """Every script and notebook."""
        return self.files(CODE_SUFFIXES)

    def has(self, name: str) -> bool:
        if name in self.edits:
            return self.edits[name] is not None
        return os.path.isfile(self._path(name))  # noqa: PTH113 - never raises, however odd the name

    def _path(self, name: str) -> Path:
        return self.aliases.get(name, self.root / name)

    def read(self, name: str, is_given: bool = False) -> Source:
        if name not in self._sources:
            self._sources[name] = self._parsed(name, is_given)
            self._characters_read += len(self._sources[name].text)
        return self._sources[name]

    def _parsed(self, name: str, is_given: bool) -> Source:
        if (text := self.edits.get(name)) is None:
            return read_source(self._path(name), name, is_given)
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
            print(text, end="", file=file, flush=True)
            return replace(read_source(Path(file.name), name, is_given), saved=b"")

    @property
    def is_too_vast(self) -> bool:
        return self._characters_read > _MOST_READ

    def is_worth_reading(self, name: str) -> bool:
        """Files that are not still run. They are only not checked or searched."""
        if name in self._sources:
            return True
        if self.is_too_vast or not self.has(name):
            return False
        return name in self.edits or name.endswith(".ipynb") or self._path(name).stat().st_size <= LONGEST_CODE

    def skim(self, name: str) -> Source:
        """Like `read`, but a file that cannot be read counts as empty: the run may never touch it."""
        if self.is_worth_reading(name):
            with suppress(BadInputError):
                return self.read(name)
        return Source(name, {None: []})

    def start_of(self, name: str) -> str:
        """The start of any file, with Unix line ends."""
        if (text := self.edits.get(name)) is not None:
            return text
        with self._path(name).open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(LONGEST_CODE)

    def set_aside(self, name: str) -> None:
        """Hide a file from the run. Its text can still be read."""
        self.read(name)
        self.edits[name] = None
        self._imports.clear()

    def create(self, name: str, text: str) -> None:
        """Add a file for the run. It raises what writing that file would."""
        for path in (self.root / name, *(self.root / name).parents):
            is_file = path.is_relative_to(self.root) and self.has(path.relative_to(self.root).as_posix())
            if path.is_dir() if path == self.root / name else is_file:
                raise FileExistsError(errno.EEXIST, "a file or a folder is in its way")
        self.edits[name] = text
        self._sources.pop(name, None)
        self._imports.clear()
        if name.endswith(".py") and name not in self.names:
            self.names.append(name)

    def module_files(self, module: str, base: str) -> list[str]:
        """The files that importing `module` from the folder `base` runs: its packages first, and itself last."""
        path, found = PurePosixPath(base), []
        for part in filter(None, module.split(".")):
            path /= part
            found += [name for name in (f"{path}/__init__.py", f"{path}.py") if self.has(name)][:1]
        return found

    def reachable(self, entry: str, bases: tuple[str, ...] | None = None) -> list[str]:
        """`entry`, and every file that it imports from the folders `bases`, directly or not."""
        bases = bases or (str(PurePosixPath(entry).parent), ".", "src")
        found = [entry]
        seen = {entry}
        for name in found:
            if (name, bases) not in self._imports:
                self._imports[name, bases] = list(self._imported_by(name, bases))
            fresh = [other for other in dict.fromkeys(self._imports[name, bases]) if other not in seen]
            seen.update(fresh)
            found += fresh
        return found

    def _imported_by(self, name: str, bases: tuple[str, ...]) -> Iterator[str]:
        parents = PurePosixPath(name).parents
        for level, module in self.skim(name).imports:
            if level <= len(parents):
                candidates = (
                    self.module_files(module, base) for base in ([str(parents[level - 1])] if level else bases)
                )
                yield from next(filter(None, candidates), [])
