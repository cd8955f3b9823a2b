"""Reading back what a job wrote. It may be anything, and may change meanwhile: only regular files are read."""

import io
import os
import re
import stat
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, TypeVar

from pydantic import BaseModel, ValidationError

from torchrepro_server.settings import MIB, Settings, describe_bytes
from torchrepro_server.store import blobs
from torchrepro_server.store.artifacts import CAPTURE, WITHHELD_CAPTURE
from torchrepro_server.store.database import Database
from torchrepro_server.store.tables import Blob
from torchrepro_worker.masking import Mask

MAX_JSON = 4 * MIB
MAX_FILES = 200
FIRST = ("repro.py", "issue.md", "fix.patch")
STDERR_LOG = "engine-stderr.log"

_REPROS_LOG = "torch_trace.log"
"""It comes from a run of the repro, which has none of the job's variables, and goes to torch's maintainers whole."""
_MAX_MANIFEST = 64 * MIB
_WITHHELD = f"{CAPTURE} is not given out, since it holds a value of the job's variables. A retry still goes on from it."
_NAME = re.compile(r"(?!report(-\d+)?\.json$)[A-Za-z0-9_][A-Za-z0-9_.+-]{0,99}")
"""A report is stored only once it is parsed and masked."""

Model = TypeVar("Model", bound=BaseModel)


class Outputs:
    """Made before the job starts, it holds the folder itself, whatever its path comes to mean."""

    def __init__(self, folder: Path, database: Database, settings: Settings, mask: Mask) -> None:
        folder.mkdir()
        self._folder = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        self._database = database
        self._settings = settings
        self._mask = mask

    def close(self) -> None:
        os.close(self._folder)

    def parse(self, name: str, model: type[Model]) -> Model | None:
        with self._open(name) as file:
            try:
                return model.model_validate_json(file.read(MAX_JSON)) if file else None
            except ValidationError:
                return None

    def store(self, stderr: bytes, logs_only: bool = False) -> tuple[dict[str, Blob], list[str]]:
        """Store what fits the limits, but for the reports. Also returns a note on each thing that did not."""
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
                    is_withheld = name == CAPTURE and self._holds_a_value(file)
                    stored[WITHHELD_CAPTURE if is_withheld else name] = self._put(name, file, kept[name])
                    room -= kept[name]
                    cut += [name] if kept[name] < sizes[name] else []
        notes = [_WITHHELD] if WITHHELD_CAPTURE in stored else []
        if cut:
            notes.append(f"Cut short, at the limit of {describe_bytes(log_limit)} of logs: {_some(cut)}.")
        if left_out:
            notes.append(
                f"Not kept, at the limit of {describe_bytes(limit)} and {MAX_FILES} artifacts: {_some(left_out)}."
            )
        return stored, notes

    def _put(self, name: str, file: IO[bytes], size: int) -> Blob:
        if self._mask and name.endswith(".log") and name != _REPROS_LOG:
            data = file.read(size)
            # A value that the limit cuts in two would not be recognised, and none has a line break.
            whole = data[: data.rfind(b"\n") + 1] if file.read(1) else data
            return blobs.put(self._database, io.BytesIO(self._mask.data(whole)))
        return blobs.put(self._database, file, size)

    def _holds_a_value(self, capture: IO[bytes]) -> bool:
        """Whether its manifest has a value of the job's `env`, or may have. Masking that would change its programs."""
        if not self._mask:
            return False
        try:
            with zipfile.ZipFile(capture) as archive, archive.open(archive.infolist()[0]) as first:
                manifest = first.read(_MAX_MANIFEST)
        except Exception:  # `zipfile` and its decompressors have many ways to refuse damaged bytes.
            return True
        finally:
            capture.seek(0)
        return len(manifest) == _MAX_MANIFEST or self._mask.data(manifest) != manifest

    def _sizes(self) -> dict[str, int]:
        try:
            with os.scandir(self._folder) as entries:
                names = {entry.name for entry in islice(entries, 5 * MAX_FILES)}
        except OSError:
            names = set()
        sizes = {}
        for name in filter(_NAME.fullmatch, (names | set(FIRST)) - {STDERR_LOG}):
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
