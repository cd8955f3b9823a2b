"""What the user's own runs have compiled. A job on their machine works on copies, since its runs write to them."""

import contextlib
import os
import pickletools
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

_MOST_BYTES = 256 * 2**20
LINK_SECONDS = 3
"""A kernel that is younger may be only half written."""
_GRAPHS = ("aotautograd/*/*", "fxgraph/*/*/*")
"""Each is a file in a folder that is named by the graph's key."""
_INDUCTORS_KEY = re.compile(r"f[a-z2-7]{51}")
_COMMENT = re.compile(r"(?m)^\s*# .*")


def _kernels_in(caches: Iterable[Path]) -> Iterable[tuple[float, int, Path]]:
    for path in (path for cache in caches for path in cache.glob("??/*.main.so")):
        with contextlib.suppress(OSError):
            yield (status := path.stat()).st_mtime, status.st_size, path


def copy_newest_kernels(caches: Iterable[Path], folder: Path) -> None:
    """Each is named by its source and flags, so none can be stale."""
    room = _MOST_BYTES
    for written, size, path in sorted(_kernels_in(caches), reverse=True):
        if 0 < size <= room and time.time() - written > LINK_SECONDS:
            room -= size
            with contextlib.suppress(OSError):
                shutil.copy(path, folder / ".partial")
                (folder / ".partial").replace(folder / path.name)


def _strings_in(entry: Path) -> Iterator[str]:
    """Its files are pickles, which are read here and never loaded."""
    with contextlib.suppress(OSError, ValueError):
        for path in entry.iterdir():
            yield from (value for _, value, _ in pickletools.genops(path.read_bytes()) if isinstance(value, str))


def _with_those_named(entry: Path, cache: Path) -> list[Path]:
    """AOTAutograd's entry names Inductor's, which are not the job's if a decomposition has changed."""
    keys = filter(_INDUCTORS_KEY.fullmatch, _strings_in(cache / entry))
    return list({entry, *(Path("fxgraph", key[1:3], key) for key in keys)})


def _programs(entry: Path, cache: Path) -> set[str]:
    texts = (text for own in _with_those_named(entry, cache) for text in _strings_in(cache / own))
    return {_COMMENT.sub("", text) for text in texts if "def call(" in text}


def copy_other_graphs(own: Path, cache: Path, folder: Path) -> bool:
    """Those of the user's `cache` that torch would serve for the job's `own`, unless all have the same code."""
    entries = {path.parent.relative_to(own) for pattern in _GRAPHS for path in own.glob(pattern)}
    shared = [entry for entry in entries if os.path.isdir(cache / entry)]  # noqa: PTH112
    if all(set() < _programs(entry, cache) <= _programs(entry, own) for entry in shared):
        return False
    for entry in {named for key in shared for named in _with_those_named(key, cache)}:
        with contextlib.suppress(OSError):
            shutil.copytree(cache / entry, folder / entry, dirs_exist_ok=True)
    return True
