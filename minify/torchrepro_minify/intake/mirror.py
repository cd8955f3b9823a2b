"""A working copy of files on this machine, so that a run's checkpoints and logs do not land among the user's own.

Code and data of ordinary size are copied. What is too large to copy is linked, and so stays readable.
"""

import os
import re
import shutil
import sys
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

COPIED_BYTES = 2**30
COPIED_FILE_BYTES = 256 * 2**20
COPIED_FILES = 20_000
WIDEST_FOLDER = 2_000
CODE_SUFFIXES = (".py", ".ipynb")
CONFIG_SUFFIXES = (".yaml", ".yml", ".toml", ".json", ".ini", ".cfg", ".gin")
# A file with one of these names, beside the script, would be imported by torch in place of the real module.
TAKEN_NAMES = sys.stdlib_module_names | {
    *("torch", "functorch", "torchgen", "triton", "numpy", "sympy", "mpmath", "networkx", "jinja2", "filelock"),
    *("fsspec", "setuptools", "typing_extensions", "optree", "dill", "tqdm", "sitecustomize", "usercustomize"),
}
_SKIPPED = {"__pycache__", ".ipynb_checkpoints", "__MACOSX"}
_LONGEST_SEARCHED = 2**20


def is_tooling(folder: Path) -> bool:
    """A folder that holds no code of the user's: version control, caches and environments."""
    if folder.name.startswith(".") or folder.name in ("node_modules", "site-packages"):
        return True
    return any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))  # noqa: PTH110 - never raises


@dataclass
class Mirror:
    scratch: Path
    """Where the copy goes. It may lie inside what is copied."""
    linked: list[Path] = field(default_factory=list)
    searchable: list[Path] = field(default_factory=list)
    _files: int = 0
    _bytes: int = 0

    def add(self, sources: Iterable[Path], into: Path) -> None:
        """Breadth first, so that one deep data set cannot use up the allowance before the code is reached."""
        queue = deque((source, into / source.name) for source in sources)
        while queue:
            source, target = queue.popleft()
            if source.name in _SKIPPED or source == self.scratch or os.path.lexists(target):
                continue
            try:
                queue.extend((child, target / child.name) for child in self._add_one(source, target))
            except (PermissionError, FileNotFoundError):
                continue  # The script could not have read it either.

    def add_neighbours(self, script: Path, root: Path, hints: str) -> None:
        """Add what lies beside `script` and is named by it, by `hints`, or by code and settings that were added.

        The script may well lie in a home or downloads folder, so its neighbours are not taken wholesale.
        """
        try:
            waiting = {path for path in script.parent.iterdir() if path != script}
        except PermissionError:
            return
        waiting -= {path for path in waiting if path.suffix in ("", ".py") and path.stem in TAKEN_NAMES}
        text = hints + _searchable_text(script)
        while text:
            words = set(re.findall(r"\w+", text))
            named = {path for path in waiting if _is_named(path, text, words)}
            waiting -= named
            seen = len(self.searchable)
            self.add(sorted(named), root)
            text = "".join(map(_searchable_text, self.searchable[seen:]))
        self.searchable.append(script)

    def add_outside(self, origin: Path, root: Path, hints: str) -> None:
        """Add what the project reaches as `../name`."""
        text = hints + "".join(map(_searchable_text, self.searchable))
        names = sorted(set(re.findall(r"(?<![\w./])\.\./(\w[\w.-]{0,200})", text)))
        self.add([origin.parent / name for name in names], root.parent)

    def _add_one(self, source: Path, target: Path) -> list[Path]:
        if source.is_dir():
            if is_tooling(source):
                target.symlink_to(source)
                return []
            with os.scandir(source) as entries:
                names = [entry.name for entry in islice(entries, WIDEST_FOLDER + 1)]
            has_code = any(name.endswith(CODE_SUFFIXES) for name in names)
            crowded = len(names) > WIDEST_FOLDER or self._files > COPIED_FILES
            if source.is_symlink() or (crowded and not has_code):
                self._link(source, target)
                return []
            target.mkdir()
            return sorted(source.iterdir())
        if source.is_file():
            size = source.stat().st_size
            fits = size <= min(COPIED_FILE_BYTES, COPIED_BYTES - self._bytes)
            self._files += 1
            if fits or source.suffix in CODE_SUFFIXES:
                self._bytes += size
                shutil.copy(source, target)
                if source.suffix in CODE_SUFFIXES + CONFIG_SUFFIXES:
                    self.searchable.append(target)
            else:
                self._link(source, target)
        return []

    def _link(self, source: Path, target: Path) -> None:
        target.symlink_to(source)
        self.linked.append(source)


def _is_named(path: Path, text: str, words: set[str]) -> bool:
    if path.suffix in (".py", *CONFIG_SUFFIXES) and path.stem in words:
        return True  # Imports and Hydra's config names leave the suffix out.
    return path.name in words if path.name.isidentifier() else len(path.name) > 2 and path.name in text


def _searchable_text(path: Path) -> str:
    with path.open(errors="replace") as file:
        return f"\n{file.read(_LONGEST_SEARCHED)}"
