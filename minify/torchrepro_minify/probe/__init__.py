"""The half of the engine that runs in the target interpreter, beside torch and the user's code.

It needs only the standard library, torch and `wire`. The package above it is loaded by path under the name
`torchrepro_probe`, so every import in it is relative. It speaks to the controller through JSON and raw tensor bytes.
"""

from pathlib import Path

FOLDER = str(Path(__file__).parent)


def is_ours(file: str) -> bool:
    """The probe's or the watch's."""
    return file.startswith(FOLDER) or "/torchrepro_watch/" in file


def is_the_users(file: str, root: str) -> bool:
    """Whether a file is the project's own code. Its folder may hold a virtual environment or the probe too."""
    return file.startswith(root) and not is_ours(file) and "-packages/" not in file
