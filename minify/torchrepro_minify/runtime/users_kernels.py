"""The C++ kernels that the user's own runs have built, which a job on their machine need not build again."""

import contextlib
import shutil
import time
from collections.abc import Iterable
from pathlib import Path

_MOST_BYTES = 256 * 2**20
LINK_SECONDS = 3
"""A kernel that is younger may be only half written."""


def _found_in(caches: Iterable[Path]) -> Iterable[tuple[float, int, Path]]:
    for path in (path for cache in caches for path in cache.glob("??/*.main.so")):
        with contextlib.suppress(OSError):
            yield (status := path.stat()).st_mtime, status.st_size, path


def copy_newest(caches: Iterable[Path], folder: Path) -> None:
    """Copies, since a run may write to `folder`. Each is named by its source and flags, so none can be stale."""
    room = _MOST_BYTES
    for written, size, path in sorted(_found_in(caches), reverse=True):
        if 0 < size <= room and time.time() - written > LINK_SECONDS:
            room -= size
            with contextlib.suppress(OSError):
                shutil.copy(path, folder / ".partial")
                (folder / ".partial").replace(folder / path.name)
