"""Runs the user's project, each time from the same start."""

import copy
import os
import re
import shutil
import time
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torchrepro_minify.contract.options import JobOptions
from torchrepro_minify.intake import Project
from torchrepro_minify.isolation.host import Files
from torchrepro_minify.runtime.cuda_mapping import INTERPRETER, defines_kernels, map_to_cpu
from torchrepro_minify.runtime.interpreter import Interpreter
from torchrepro_minify.runtime.own_frames import without_own_frames
from torchrepro_minify.runtime.run import Run
from torchrepro_minify.runtime.sources import own_namespaces
from torchrepro_minify.runtime.users_cache import LINK_SECONDS, copy_other_graphs
from torchrepro_minify.runtime.watch import Limits
from torchrepro_minify.wire.plan import Mode, Plan

READ_AT_IMPORT = (
    r"TORCH|PYTORCH|INDUCTOR|TRITON|AOT|DUMP_AOTI|ATEN_|OMP_|MKL_|CUDA_|DNNL|ONEDNN|LD_"
    r"|PYTHON(OPTIMIZE|WARNINGS|MALLOC|DEVMODE|UTF8)"
)
_SETS_VARIABLE = re.compile(rf"""(environ(\[|\.setdefault\(|\.update\(\{{?\s*)|putenv\()\s*["']?({READ_AT_IMPORT})""")
_GRAPH_CACHES = ("fxgraph", "aotautograd", "dynamo")
_NOT_INHERITED = ("TORCHREPRO_", "TORCHINDUCTOR_CACHE_DIR", "PYTHONHASHSEED", "PYTEST_CURRENT_TEST")


def files_of(project: Project) -> Files:
    return Files(project.root, {path: source.text for path, source in project.sources.items()} | project.edits)


class Observer:
    def __init__(self, project: Project, options: JobOptions, interpreter: Interpreter) -> None:
        self.project, self.options, self.interpreter = project, options, interpreter
        self.progress, self.began = interpreter.progress, time.time()
        self.mapped_from_cuda = self.has_fake_tensors = False
        self.unmapped: dict[Path, str] = {}
        """The sources as they were before they were mapped."""
        self.logs: dict[str, str] = {}
        self._keeps_cache = False
        self._cache = interpreter.work / "kernels"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        self._env = inherited | dict(project.env)
        if options.device == "cpu" and interpreter.facts.cuda:
            self._env["CUDA_VISIBLE_DEVICES"] = ""

    def of_patched(self, project: Project, prelude: str) -> "Observer":
        """Its runs meet the graphs that this one's have cached, as the user's next run would."""
        other = Observer(project, self.options.model_copy(update={"log": ""}), self.interpreter.under(prelude))
        other._keeps_cache = True
        if self.mapped_from_cuda:
            other.map_to_cpu()
        return other

    def on_the_users_graphs(self) -> "Observer | None":
        """None unless their cache has other code for a graph that this one's runs have compiled."""
        folder = self.interpreter.work / "users-graphs"
        caches = [] if self._keeps_cache else self.interpreter.isolation.users_caches
        if not any(copy_other_graphs(self._cache, cache, folder) for cache in caches):
            return None
        other = copy.copy(self)
        other._cache, other._keeps_cache, other.logs = folder, True, {}
        return other

    @property
    def uses_cuda(self) -> bool:
        return self.interpreter.facts.cuda and self.options.device != "cpu" and self.project.mentions_cuda

    @property
    def interprets_kernels(self) -> bool:
        return self.mapped_from_cuda and defines_kernels(self.source_text)

    def map_to_cpu(self) -> bool:
        """Whether there was anything to map."""
        self.unmapped = {path: self.project.text(path) for path in self.project.sources}
        self.mapped_from_cuda = map_to_cpu(self.project)
        if self.interprets_kernels:
            self._env |= INTERPRETER
        return self.mapped_from_cuda

    @cached_property
    def source_text(self) -> str:
        return "\n".join(map(self.project.text, self.project.sources))

    def _can_fork(self, env: dict[str, str]) -> bool:
        """The warm parent has imported torch already, which a script may rely on not having happened."""
        clean = self.interpreter.environment
        if any(re.match(READ_AT_IMPORT, name) and clean.get(name) != value for name, value in env.items()):
            return False
        folder = (self.project.root / self.project.entry).parent
        own = {path.stem for path in folder.glob("*.py")} | {path.parent.name for path in folder.glob("*/__init__.py")}
        return not (own - {"__main__"}) & set(self.interpreter.facts.modules) and not _SETS_VARIABLE.search(
            self.source_text
        )

    def _drop_half_built(self) -> None:
        """A kill can leave half a kernel in the cache, and the next run would fail to load it."""
        for path in self._cache.rglob("*.so"):
            if time.time() - path.stat().st_mtime < LINK_SECONDS:
                path.unlink()

    def run(self, mode: Mode, limits: Limits, log: str | None = None, cold: bool = True, **changes: Any) -> Run:
        """A `cold` run starts with no cached graph. The others reuse its graphs, which are the ones in question."""
        for name in _GRAPH_CACHES if cold and mode == "compiled" and not self._keeps_cache else ():
            shutil.rmtree(self._cache / name, ignore_errors=True)
        project = self.project
        env = {**self._env, **changes.pop("env", {})}
        forks = self._can_fork({name: value for name, value in env.items() if name != "TORCHDYNAMO_DISABLE"})
        if forks and mode not in ("eager", "moved"):
            self.interpreter.warm(
                "eager" if re.search(r"backend\s*=(?!\s*.inductor)", self.source_text) else "inductor"
            )
        plan = Plan(
            mode=mode,
            root=str(project.root),
            entry=project.entry,
            is_module=project.is_module,
            is_shell=project.is_shell,
            args=list(project.args),
            env=env | {"TORCHINDUCTOR_CACHE_DIR": str(self.interpreter.empty_cache(self._cache))},
            own_operators=own_namespaces(self.source_text),
            fake_cuda=self.mapped_from_cuda,
        )
        limits = replace(limits, seconds=max(1, min(limits.seconds, self.progress.left)))
        run = self.interpreter.run(replace(plan, **changes), limits, fresh=not forks, files=files_of(project))
        if run.ending != "exit":
            self._drop_half_built()
        if log:
            self.logs[log] = without_own_frames(run.output)
        return run
