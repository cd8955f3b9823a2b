"""An environment with a copy of torch, in which one mutant at a time is put."""

import contextlib
import importlib.util
import os
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Iterator
from pathlib import Path

from benchmarks.ground.mutants import Mutant

WHOLE = Path(importlib.util.find_spec("torch").origin).parent
_RUN_SECONDS = 400


class BrokenTorch:
    """All mutants share one path, so that Inductor's header and unchanged kernels are built once."""

    def __init__(self, folder: Path) -> None:
        self.python, self._folder = folder / "bin" / "python", folder
        packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
        self.torch = packages / "torch"
        if not (others := packages / "others.pth").exists():
            venv.create(folder, clear=True, symlinks=True)
            shutil.copytree(WHOLE, self.torch, copy_function=os.link)
            others.write_text("\n".join([*site.getsitepackages(), str(WHOLE.parent)]))
        self.variables = {
            "TORCHINDUCTOR_CACHE_DIR": str(folder.parent / "kernels"),
            "TORCHINDUCTOR_FX_GRAPH_CACHE": "0",
            "TORCHINDUCTOR_AUTOGRAD_CACHE": "0",
            "TORCHINDUCTOR_VEC_ISA_OK": "1",
        }
        """With no graph cache, which cannot tell mutants apart."""
        self._changed = folder / "changed"
        self._mend()

    def _mend(self) -> None:
        """Also after a command that was killed."""
        if self._changed.exists():
            self._write(file := self._changed.read_text(), (WHOLE / file).read_text())
            self._changed.unlink()

    def _write(self, file: str, text: str) -> None:
        """The copy is made of hard links, so a write in place would break the whole torch too."""
        for path in (self.torch / file, Path(importlib.util.cache_from_source(str(self.torch / file)))):
            path.unlink(missing_ok=True)
        (self.torch / file).write_text(text)
        subprocess.run([sys.executable, "-m", "py_compile", self.torch / file], check=True)

    @contextlib.contextmanager
    def having(self, mutant: Mutant) -> Iterator[None]:
        self._changed.write_text(mutant.file)
        self._write(mutant.file, mutant.applied_to((WHOLE / mutant.file).read_text()))
        try:
            yield
        finally:
            self._mend()

    def run(self, *words: str | Path, **variables: str) -> subprocess.CompletedProcess[str]:
        env = os.environ | self.variables | variables
        command = ["timeout", "--kill-after=5", str(_RUN_SECONDS), self.python, *words]
        return subprocess.run(command, env=env, cwd=self._folder, capture_output=True, text=True, check=False)
