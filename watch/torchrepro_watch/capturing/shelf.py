"""The folder of captures. It needs only the standard library, since the sentinel writes to it too."""

import contextlib
import itertools
import json
import os
import re
import stat
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

MANIFEST = "torchrepro-capture.json"
MAX_FOLDER_BYTES = 2**30
INNER_FOLDER = "torchrepro-captures"
"""Where captures go inside a folder that holds other things."""
_IGNORE_ALL = "# Captures hold your tensors and your code.\n*\n"
_OWN_NAME = re.compile(r"\.?(mismatch|error|recompile|death|saved)-[0-9a-f]{8}(-\d+)?\.(zip|partial)|sent\.log")


def private(path: str, flags: int) -> int:
    """An opener for `open`, whose new files only their owner can read."""
    return os.open(path, flags, 0o600)


def _is_ours(folder: Path) -> bool:
    """Whether it holds nothing but captures. Another rank may have made `.gitignore`, and be yet to fill it."""
    names = {path.name for path in folder.iterdir() if not _OWN_NAME.fullmatch(path.name)}
    rules = (folder / ".gitignore").read_text(errors="replace") if ".gitignore" in names else ""
    is_shared = folder.stat().st_mode & stat.S_ISVTX
    return rules == _IGNORE_ALL or (names <= {".gitignore"} and not rules and not is_shared)


def _prepared(out: Path) -> Path:
    """A folder that only its owner can enter, and that git ignores. One with other things in it is left as it is."""
    out.mkdir(0o700, parents=True, exist_ok=True)
    if not _is_ours(out):
        return _prepared(out / INNER_FOLDER)
    with contextlib.suppress(PermissionError):  # It is another user's, or its file system has no modes.
        out.chmod(0o700)
    with contextlib.suppress(FileExistsError), (out / ".gitignore").open("x") as rules:
        rules.write(_IGNORE_ALL)
    return out


def store(out: Path, name: str, manifest: dict[str, Any], values: Iterable[Path], since: float) -> Path | None:
    """None if another process has stored a capture of this name `since` then, as each rank of one run would."""
    out = _prepared(out)
    if sum(path.stat().st_size for path in out.glob("*.zip")) > MAX_FOLDER_BYTES:
        raise OSError(f"{out} holds over {MAX_FOLDER_BYTES // 2**20:,} MiB of captures")
    paths = (out / f"{name}{f'-{number}' if number > 1 else ''}.zip" for number in itertools.count(1))
    target = next(path for path in paths if not path.exists() or path.stat().st_mtime >= since)
    if target.exists():
        return None
    partial = out / f".{name}-{os.getpid()}.partial"
    try:
        with (
            open(partial, "wb", opener=private) as file,
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            archive.writestr(MANIFEST, json.dumps(manifest))
            for path in values:
                archive.write(path, f"values/{path.name}")
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    return target
