"""Putting a prebuilt toolchain where torch looks for it, so that a job can write there and change nothing shared."""

import logging
import os
import shutil
from pathlib import Path

log = logging.getLogger(__name__)

LARGEST_COPY = 2**20


def lend(toolchain: Path, temp: Path, mount: Path | None = None) -> None:
    """Repeat the toolchain's tree in a job's temporary folder, before the job starts.

    Folders and small files become the job's own, since torch takes locks among them and builds further headers beside
    them. Large files become links into `mount`, where the job sees the toolchain read-only; with no mount, copies.
    """
    try:
        for source in sorted(toolchain.rglob("*")):
            name = source.relative_to(toolchain)
            target = temp / name
            if source.is_dir():
                target.mkdir(exist_ok=True)
            elif os.path.lexists(target):
                continue  # Another runtime's toolchain has it. torch names a file by what went into it.
            elif mount and source.stat().st_size > LARGEST_COPY:
                target.symlink_to(mount / name)
            else:
                shutil.copy(source, target)
    except OSError as error:
        log.warning("the toolchain %s cannot be lent, so the job builds its own: %s", toolchain, error)
        # torch would take half a file for a whole one.
        for folder in temp.glob("torchinductor_*"):
            shutil.rmtree(folder, ignore_errors=True)
