"""Unpacks zips and tars that nobody vouches for: regular files only, inside one folder, within limits."""

import io
import lzma
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Literal

from torchrepro_minify.contract.errors import BadInputError, quoted
from torchrepro_minify.contract.spec import UnpackLimits
from torchrepro_minify.intake.room import is_out_of_room

_ZIP_STARTS = (b"PK\x03\x04", b"PK\x05\x06")
_COMPRESSED_STARTS = (b"\x1f\x8b", *(b"BZh%d1AY" % level for level in range(1, 10)), b"\xfd7zXZ\0")
_LITTER = {"__MACOSX", ".DS_Store", "Thumbs.db", "__pycache__", ".ipynb_checkpoints", ".git"}
_DEEPEST = 64
_LONGEST_TAR_HEADER = 2**16
# Folders and litter are never counted as files, but reading their headers takes time too.
_ENTRIES_PER_FILE = 10
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError)

_Kind = Literal["file", "folder", "encrypted", "special"]


@dataclass(frozen=True)
class _Member:
    name: str
    size: int
    kind: _Kind
    open: Callable[[], IO[bytes] | None]
    same_as: str = ""
    """For a hard link, the earlier member that has its content."""


class _BoundedTarInfo(tarfile.TarInfo):
    """tarfile reads a long-name or pax header into memory whole, before anyone sees its size."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if not self.isfile() and self.size > _LONGEST_TAR_HEADER:
            raise tarfile.ReadError(f"a header of {self.size:,} bytes")
        member: tarfile.TarInfo = super()._proc_member(archive)  # type: ignore[misc]
        return member


class _BoundedReader(io.BufferedReader):
    """zipfile loads its whole directory in one read, and makes an object of every entry before any can be counted."""

    def __init__(self, path: Path, limits: UnpackLimits) -> None:
        super().__init__(io.FileIO(path))
        self._max_files = limits.max_files

    def read(self, size: int | None = -1, /) -> bytes:
        if size and size > 2**20 + 100 * _ENTRIES_PER_FILE * self._max_files:
            raise _too_much(f"{self._max_files:,} files")
        return super().read(size)


def is_archive(path: Path) -> bool:
    with path.open("rb") as file:
        return starts_archive(file.read(512))


def starts_archive(head: bytes) -> bool:
    """Judged by content, since a raw request body has no name."""
    return head.startswith(_ZIP_STARTS + _COMPRESSED_STARTS) or head[257:263] in (b"ustar\0", b"ustar ")


def is_litter(path: PurePosixPath) -> bool:
    return any(part in _LITTER or part.startswith("._") for part in path.parts)


def inner_path(name: str) -> PurePosixPath:
    """`name` as a path that stays inside its project. Windows tools write backslashes."""
    path = PurePosixPath(name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or re.match(r"[A-Za-z]:/", f"{path}/"):
        raise BadInputError(
            f"The path {quoted(name)} leads outside the project.", "Use paths relative to the project's folder."
        )
    too_long = len(path.parts) > _DEEPEST or len(name) > 800
    if too_long or re.search("[\0-\x1f\ud800-\udfff]", name) or any(len(part.encode()) > 240 for part in path.parts):
        raise BadInputError(f"The path {quoted(name)} is too long or is not printable UTF-8.", "Rename it.")
    return path


def unpack(archive: Path, root: Path, limits: UnpackLimits) -> list[str]:
    """Returns the names of the links, devices and pipes, which are left out."""
    files = size = 0
    skipped = []
    try:
        for entries, member in enumerate(_members(archive, limits), 1):
            member = _as_copy(member, root)
            size += member.size
            if size > limits.max_bytes:
                raise _too_much(f"{mebibytes(limits.max_bytes)}, which it passes at {quoted(member.name)}")
            if entries > _ENTRIES_PER_FILE * limits.max_files:
                raise _too_much(f"{limits.max_files:,} files")
            if is_litter(PurePosixPath(member.name.replace("\\", "/"))):
                continue
            if member.kind == "special":
                skipped.append(member.name)
                continue
            files += member.kind != "folder"
            if files > limits.max_files:
                raise _too_much(f"{limits.max_files:,} files")
            _extract(member, root / inner_path(member.name))
    except (*_DAMAGE, NotImplementedError, RecursionError) as error:
        if is_out_of_room(error):
            raise
        raise BadInputError(
            f"The archive {quoted(archive.name)} cannot be unpacked: {error}.",
            "It may be cut short or of another kind. Pack it again, as a zip or a tar (.tar.gz, .tar.bz2, .tar.xz).",
        ) from None
    return skipped


def mebibytes(size: int) -> str:
    return f"{size / 2**20:,.1f} MiB".replace(".0 ", " ") if size >= 2**20 else f"{size:,} bytes"


def _too_much(limit: str) -> BadInputError:
    return BadInputError(
        f"The archive unpacks to more than the limit of {limit}.",
        "Leave out weights, data and virtual environments, or use `torchrepro capture`, which needs none of them.",
    )


def _as_copy(member: _Member, root: Path) -> _Member:
    """tar stores the second name of any file as a hard link, which the user never thought of as one."""
    with suppress(BadInputError):
        if member.same_as and (original := root / inner_path(member.same_as)).is_file():
            return replace(member, size=original.stat().st_size, kind="file", open=lambda: original.open("rb"))
    return member


def _extract(member: _Member, target: Path) -> None:
    if member.kind == "encrypted":
        raise BadInputError(f"In the archive, {quoted(member.name)} is encrypted.", "Pack it without a password.")
    try:
        (target if member.kind == "folder" else target.parent).mkdir(parents=True, exist_ok=True)
        if member.kind == "file" and (content := member.open()):
            # Both libraries stop at the declared size, which was checked against the limit.
            with content, target.open("xb") as file:
                shutil.copyfileobj(content, file)
    except (FileExistsError, NotADirectoryError):
        raise BadInputError(
            f"The archive holds {quoted(member.name)} twice, or one name as both a file and a folder.", "Pack it again."
        ) from None


def _members(path: Path, limits: UnpackLimits) -> Iterator[_Member]:
    with path.open("rb") as file:
        is_zip = file.read(4) in _ZIP_STARTS
    if is_zip:
        with _BoundedReader(path, limits) as reader, zipfile.ZipFile(reader) as zipped:
            for info in zipped.infolist():
                yield _Member(_zip_name(info), info.file_size, _zip_kind(info), partial(zipped.open, info))
        return
    try:
        tar = tarfile.open(path, tarinfo=_BoundedTarInfo)  # noqa: SIM115
    except tarfile.ReadError:
        raise tarfile.ReadError("it holds no readable tar") from None
    with tar:
        for item in tar:
            same_as = item.linkname if item.islnk() else ""
            yield _Member(item.name, max(item.size, 0), _tar_kind(item), partial(tar.extractfile, item), same_as)


def _zip_name(info: zipfile.ZipInfo) -> str:
    """macOS and Info-ZIP write UTF-8 names without the flag that says so, and zipfile reads those as cp437."""
    return info.filename if info.flag_bits & 0x800 else info.filename.encode("cp437").decode(errors="replace")


def _zip_kind(info: zipfile.ZipInfo) -> _Kind:
    if stat.S_ISLNK(info.external_attr >> 16):
        return "special"
    if info.flag_bits & 1:
        return "encrypted"
    return "folder" if info.filename.endswith(("/", "\\")) else "file"


def _tar_kind(item: tarfile.TarInfo) -> _Kind:
    return "file" if item.isfile() else "folder" if item.isdir() else "special"
