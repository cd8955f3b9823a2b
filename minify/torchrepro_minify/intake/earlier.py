"""An earlier job's artifacts often lie inside the project. Its `repro.py` is no part of the user's code."""

from pathlib import Path

ARTIFACT_LIST = ".torchrepro-artifacts"
"""Written beside saved artifacts, in the format of `sha256sum`."""


def listed_artifacts(folder: Path) -> dict[str, str]:
    """The name and SHA-256 of each artifact that was saved in `folder`."""
    try:
        lines = (folder / ARTIFACT_LIST).read_text(encoding="utf-8", errors="replace").splitlines()
    except OSError:
        return {}
    entries = (line.partition("  ") for line in lines)
    return {name: digest for digest, _, name in entries if name.isprintable() and name and Path(name).name == name}
