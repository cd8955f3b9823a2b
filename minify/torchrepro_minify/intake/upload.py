"""What a server does with an upload before it queues a job."""

import io
import re
import tempfile
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchrepro_minify.contract.errors import BadInputError, quoted
from torchrepro_minify.contract.options import JobOptions
from torchrepro_minify.contract.spec import UnpackLimits
from torchrepro_minify.intake import archive, staging
from torchrepro_minify.intake.source import is_notebook


@dataclass(frozen=True)
class Upload:
    name: str
    """A plain file name, safe to store the upload under and to hand to the engine."""
    entry: str
    """The file that will run, as the user knows it. Empty for a capture."""
    mentions_cuda: bool
    is_capture: bool


def check_upload(name: str | None, data: bytes, options: JobOptions, limits: UnpackLimits, max_bytes: int) -> Upload:
    """Refuse now what the engine would refuse later. It takes the engine's own steps, in a folder that it removes."""
    name = _plain_name(name, data)
    if len(data) > max_bytes:
        raise BadInputError(
            f"The upload is {archive.mebibytes(len(data))}, over the limit of {archive.mebibytes(max_bytes)}.",
            "Leave out weights and data, or use `torchrepro capture`, which needs neither.",
        )
    if not data:
        raise BadInputError(f"The upload {quoted(name)} is empty.", "Send the file itself: curl -F script=@train.py.")
    with tempfile.TemporaryDirectory(prefix="torchrepro-check-") as scratch:
        source, root = Path(scratch, "upload", name), Path(scratch, "project").resolve()
        source.parent.mkdir()
        root.mkdir()
        source.write_bytes(data)
        if archive.is_archive(source):
            project = staging.from_archive(source, options, root, limits)
        else:
            project = staging.from_file(source, options, root)
    entry = next((source.name for source in project.sources.values()), project.entry)
    return Upload(name, entry, project.mentions_cuda, project.capture is not None)


def pack_files(files: Sequence[tuple[str, bytes]]) -> tuple[str, bytes]:
    """The name and content of one upload that holds all `files`, whose names may have folders. One file stays as is."""
    if not files:
        raise BadInputError("No file was sent.", "Send one: curl -F script=@train.py.")
    if len(files) == 1:
        return files[0]
    packed = io.BytesIO()
    seen = set()
    with zipfile.ZipFile(packed, "w") as zipped:
        for name, data in files:
            path = archive.inner_path(name)
            if not path.name or path in seen:
                raise BadInputError(
                    f"Two files are named {quoted(name)}." if path.name else "One of the files has no name.",
                    "Name each by its path: curl -F 'script=@pkg/model.py;filename=pkg/model.py'.",
                )
            seen.add(path)
            # A bare ZipInfo has a fixed date, so the same files give the same bytes and are stored once.
            zipped.writestr(zipfile.ZipInfo(str(path)), data)
    return "project.zip", packed.getvalue()


def _plain_name(name: str | None, data: bytes) -> str:
    last = re.split(r"[/\\]", name or "")[-1].strip()
    last = "".join(letter if letter.isprintable() else "_" for letter in last)
    last = last.encode()[-200:].decode(errors="ignore")
    if last.strip(".") and last != "-":
        return last
    if archive.starts_archive(data):
        return "project.zip" if data.startswith(b"PK") else "project.tar"
    return "notebook.ipynb" if is_notebook(data) else "script.py"
