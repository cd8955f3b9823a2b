"""Reading back what a job wrote. It may be anything, and may change meanwhile: only regular files are read."""

import io
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, TypeVar

from pydantic import BaseModel, ValidationError

from torchrepro_server.settings import MIB, Settings, describe_bytes
from torchrepro_server.store import blobs
from torchrepro_server.store.database import Database
from torchrepro_server.store.tables import Blob

MAX_JSON = 4 * MIB
MAX_FILES = 200
FIRST = ("repro.py", "issue.md")
STDERR_LOG = "engine-stderr.log"

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,99}")

Model = TypeVar("Model", bound=BaseModel)


class Outputs:
    """Made before the job starts, it holds the folder itself, whatever its path comes to mean."""

    def __init__(self, folder: Path, database: Database, settings: Settings) -> None:
        folder.mkdir()
        self._folder = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        self._database = database
        self._settings = settings

    def close(self) -> None:
        os.close(self._folder)

    def parse(self, name: str, model: type[Model]) -> Model | None:
        with self._open(name) as file:
            try:
                return model.model_validate_json(file.read(MAX_JSON)) if file else None
            except ValidationError:
                return None

    def store(self, stderr: bytes, logs_only: bool = False) -> tuple[dict[str, Blob], list[str]]:
        """Store what fits the limits, but for `report.json`. Also returns a note on each thing that did not."""
        sizes = self._sizes()
        logs = {name: size for name, size in sizes.items() if name.endswith(".log")}
        if stderr:
            logs[STDERR_LOG] = sizes[STDERR_LOG] = len(stderr)
        log_limit, limit = self._settings.max_logs, self._settings.max_artifacts
        kept = ({} if logs_only else sizes) | _fair_shares(logs, log_limit)

        stored: dict[str, Blob] = {}
        cut, left_out = [], []
        room: int = limit
        for name in sorted(kept, key=lambda name: (name not in FIRST, kept[name], name)):
            if kept[name] > room or len(stored) == MAX_FILES:
                left_out.append(name)
                continue
            with io.BytesIO(stderr) if name == STDERR_LOG else self._open(name) as file:
                if file:
                    stored[name] = blobs.put(self._database, file, kept[name])
                    room -= kept[name]
                    cut += [name] if kept[name] < sizes[name] else []
        notes = []
        if cut:
            notes.append(f"Cut short, at the limit of {describe_bytes(log_limit)} of logs: {_some(cut)}.")
        if left_out:
            notes.append(
                f"Not kept, at the limit of {describe_bytes(limit)} and {MAX_FILES} artifacts: {_some(left_out)}."
            )
        return stored, notes

    def _sizes(self) -> dict[str, int]:
        try:
            with os.scandir(self._folder) as entries:
                names = {entry.name for entry in islice(entries, 5 * MAX_FILES)}
        except OSError:
            names = set()
        sizes = {}
        for name in filter(_NAME.fullmatch, (names | set(FIRST)) - {"report.json", STDERR_LOG}):
            with self._open(name) as file:
                if file:
                    sizes[name] = os.fstat(file.fileno()).st_size
        return sizes

    @contextmanager
    def _open(self, name: str) -> Iterator[IO[bytes] | None]:
        try:
            # Opening a FIFO would otherwise wait for a writer.
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self._folder)
        except OSError:
            yield None
            return
        try:
            regular = stat.S_ISREG(os.fstat(descriptor).st_mode)
            yield io.FileIO(descriptor, closefd=False) if regular else None
        finally:
            os.close(descriptor)


def _fair_shares(sizes: dict[str, int], total: int) -> dict[str, int]:
    """Small logs stay whole, and the large ones split the rest."""
    shares = {}
    for done, name in enumerate(sorted(sizes, key=sizes.__getitem__)):
        shares[name] = min(sizes[name], total // (len(sizes) - done))
        total -= shares[name]
    return shares


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
