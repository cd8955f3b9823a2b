"""Knowing that a disk is full before an upload finds it so, and knowing when it has room again."""

import shutil
import tempfile
from pathlib import Path

from torchrepro_server.settings import MIB
from torchrepro_server.store import blobs
from torchrepro_server.store.database import Database

TEMPORARY_DISK_FULL = (
    "The service's temporary disk is full.",
    "The upload was not stored. Free some room in the service's TMPDIR, then try again.",
)
"""A cause and its mend."""

_NEARLY_FULL = 16 * MIB


def temporary_disk_is_full() -> bool:
    return _has_less_room(Path(tempfile.gettempdir()), MIB)


def look_for_room(database: Database) -> None:
    """Keep `database.found_full` true to the facts.

    Only a write can tell: a database reuses the room of deleted rows, and PostgreSQL's disk is out of our sight.
    """
    url = database.engine.url
    file = url.database if url.get_backend_name() == "sqlite" else None
    if database.found_full or (file and _has_less_room(Path(file).parent, _NEARLY_FULL)):
        blobs.prove_room(database)
        database.found_full = False


def _has_less_room(folder: Path, size: int) -> bool:
    usage = shutil.disk_usage(folder)
    return usage.total > 0 and usage.free < size  # A file system with no limit gives 0 for both.
