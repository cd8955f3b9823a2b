"""Prints, as JSON, what an interpreter has. It is run by path on any runtime, and does not import torch."""

import json
import platform
import runpy
import sys
from importlib import metadata, util
from pathlib import Path


def main() -> None:
    folders = {sys.prefix, sys.base_prefix, sys.exec_prefix, sys.base_exec_prefix}
    version, home = {}, None
    spec = util.find_spec("torch")
    if spec and spec.origin:
        # A torch that was built from source, or lent by a .pth file, lies outside the prefix.
        home = Path(spec.origin).parent
        folders.add(str(home.parent if home.parent.name in ("site-packages", "dist-packages") else home))
        version = runpy.run_path(str(home / "version.py"))
    description = {
        "folders": sorted(folders),
        "python": platform.python_version(),
        "torch": version.get("__version__"),
        "torch_folder": home and str(home),
        "cuda": version.get("cuda"),
        "packages": {package.name: package.version for package in metadata.distributions() if package.name},
    }
    print(json.dumps(description))


if __name__ == "__main__":
    main()
