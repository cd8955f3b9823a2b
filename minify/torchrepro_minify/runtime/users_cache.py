"""What the user's own runs have compiled. A job on their machine works on copies, since its runs write to them."""

import contextlib
import re
import shutil
import time
from collections.abc import Iterable
from pathlib import Path

_MOST_BYTES = 256 * 2**20
LINK_SECONDS = 3
"""A kernel that is younger may be only half written."""
_GRAPHS = ("aotautograd/*/*", "fxgraph/*/*/*")
"""Each is a file in a folder that is named by the graph's key."""
_INDUCTORS_KEY = re.compile(rb"f[a-z2-7]{51}")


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


def _copy_entry(entry: Path, cache: Path, folder: Path) -> bool:
    with contextlib.suppress(OSError):
        shutil.copytree(cache / entry, folder / entry, dirs_exist_ok=True)
        return True
    return False


def copy_graphs_like(own: Path, cache: Path, folder: Path) -> bool:
    """Those of the user's `cache` that torch would serve in place of the job's `own`. False if there are none."""
    entries = {path.parent.relative_to(own) for pattern in _GRAPHS for path in own.glob(pattern)}
    copied = [entry for entry in entries if _copy_entry(entry, cache, folder)]
    # AOTAutograd's entry names Inductor's, which are not the job's if a decomposition has changed.
    named = {key.decode() for path in folder.glob(_GRAPHS[0]) for key in _INDUCTORS_KEY.findall(path.read_bytes())}
    for key in named:
        _copy_entry(Path("fxgraph", key[1:3], key), cache, folder)
    return bool(copied)
