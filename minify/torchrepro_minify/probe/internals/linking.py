"""Links a kernel without reading the symbols of torch's libraries, which is a third of a small kernel's build.

The linker is given an empty library of the same name in place of each. A kernel's calls into them are bound when it is
loaded, as they always are, so its code is the same.
"""

import ctypes
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path


def _is_loaded_as(name: str) -> bool:
    """Only then does the loader find it by that name alone."""
    try:
        ctypes.CDLL(name, mode=os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


def _succeeds(command: Sequence[str], within: str | Path) -> bool:
    return subprocess.run(command, cwd=within, capture_output=True, check=False).returncode == 0


def _with_a_stub(word: str, compiler: str, stubs: Path) -> list[str]:
    if not (word.startswith("-l") and _is_loaded_as(name := f"lib{word[2:]}.so")):
        return [word]
    if not (stub := stubs / name).exists():
        with tempfile.TemporaryDirectory(dir=stubs) as folder:
            empty = ["-shared", "-nostdlib", f"-Wl,-soname,{name}", "-x", "assembler", os.devnull]
            if not _succeeds([compiler, *empty, "-o", name], folder):
                return [word]
            Path(folder, name).replace(stub)
    return ["-Wl,--push-state,--no-as-needed", str(stub), "-Wl,--pop-state"]


def builds(command: Sequence[str], within: str | Path, stubs: Path) -> bool:
    """Runs Inductor's command, and says whether it succeeded."""
    return _succeeds([part for word in command for part in _with_a_stub(word, command[0], stubs)], within)
