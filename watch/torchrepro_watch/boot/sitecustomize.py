"""Starts the watch in each Python process of a wrapped command, once that process looks for torch."""

import contextlib
import importlib.machinery
import importlib.util
import json
import os
import sys
from pathlib import Path
from typing import Any

_OLDEST_PYTHON = (3, 10)
_OPTIONS = os.environ.get("TORCHREPRO_WATCH", "")


class _BeforeTorch:
    """Finds nothing. Any of torch's modules starts the watch, since another finder may answer for `torch` itself."""

    def find_spec(self, name: str, *_: Any) -> None:
        if name.partition(".")[0] == "torch" and self in sys.meta_path:
            # A new list, since this import is going through the old one.
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
            _start()


def _start() -> None:
    options = json.loads(_OPTIONS)
    if mark := options.pop("mark", None):
        with contextlib.suppress(OSError):
            Path(mark).unlink()
    try:
        if sys.version_info < _OLDEST_PYTHON:
            raise RuntimeError("it needs Python 3.10 or later")
        _load_the_watch().watch(**options)
    except Exception as error:
        print(f"torchrepro: WARNING: this process is not watched: {error}", file=sys.stderr)


def _load_the_watch() -> Any:
    """By path, since a launcher may start another environment's Python."""
    for name in ("torchrepro_minify", "torchrepro_watch"):
        spec = importlib.machinery.PathFinder.find_spec(name, [str(Path(__file__).parents[2]), *sys.path])
        if name not in sys.modules and spec and spec.loader:
            sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])
    return importlib.import_module("torchrepro_watch")


def _run_hidden_sitecustomize() -> None:
    """It takes this one's place in `sys.modules`. Only later entries are searched, or two such files would loop."""
    folders = [Path(entry) for entry in sys.path]
    here = Path(__file__).parent
    later = [str(folder) for folder in folders[folders.index(here) if here in folders else 0 :] if folder != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", later)
    if spec and spec.loader:
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])


if __name__ == "sitecustomize":
    if _OPTIONS:
        _start() if "torch" in sys.modules else sys.meta_path.insert(0, _BeforeTorch())
    _run_hidden_sitecustomize()
