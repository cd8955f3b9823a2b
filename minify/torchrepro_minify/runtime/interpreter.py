"""One torch environment: its warm parent, and fresh interpreters where a fork will not do."""

import contextlib
import copy
import json
import os
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torchrepro_minify import probe
from torchrepro_minify.contract.errors import BadInputError
from torchrepro_minify.isolation.host import Files, Isolation
from torchrepro_minify.isolation.scene import UNPROTECTED
from torchrepro_minify.isolation.scratch import scratch
from torchrepro_minify.isolation.stage import Stage
from torchrepro_minify.runtime.progress import Progress
from torchrepro_minify.runtime.run import Run, read_processes, read_tail
from torchrepro_minify.runtime.watch import Limits, Watch
from torchrepro_minify.wire.plan import PLAN_VARIABLE, WITNESS_VARIABLE, Mode, Plan
from torchrepro_minify.wire.records import Imported

BOOT_FOLDER = str(Path(probe.FOLDER, "boot"))
REPRO_NAME = "repro.py"
_CLEAN_VARIABLES = ("PATH", "HOME", "LD_LIBRARY_PATH", "CXX", "CC", "TMPDIR", "CUDA_HOME", "CUDA_VISIBLE_DEVICES")
_PROBE_VARIABLES = {
    "PYTHONPATH": BOOT_FOLDER,
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",
    # OpenMP threads that spin while they wait make small ops a hundred times slower on a busy machine.
    "OMP_WAIT_POLICY": "PASSIVE",
    # Huge pages halve what large tensors cost in page faults, and make a fork cheaper.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
_SHOWN_CHARACTERS = 100
_WARM_LEVELS = ("eager", "aot_eager", "inductor")
_OF_TORCH = ("torch", "sympy", "mpmath", "networkx", "jinja2")
"""The compiler loads parts of these on first use, which can take longer than compiling a small graph."""


@dataclass(frozen=True)
class Facts:
    torch: str
    python: str
    cuda: bool
    cpu_capability: str
    defaults: dict[str, str]
    """torch's settings in a clean process."""
    modules: list[str]
    """What the warm parent has imported."""
    forks: bool
    toolchain: str
    gpu_trouble: str = ""
    """Why a GPU that the driver lists cannot be used."""
    has_cuda_build: bool = False


class Interpreter:
    def __init__(
        self,
        python: Path,
        work: Path,
        progress: Progress,
        memory: int | None = None,
        isolation: Isolation | None = None,
    ) -> None:
        self.python, self.work, self.progress, self.memory = python, work, progress, memory
        self.isolation = isolation or Isolation(work)
        self.values, self.kernels = work / "values", work / "built"
        for folder in (self.values, self.kernels):
            folder.mkdir(parents=True, exist_ok=True)
        self.environment = {name: os.environ[name] for name in _CLEAN_VARIABLES if name in os.environ}
        self.libraries: frozenset[str] = frozenset()
        """The packages, beside torch, that the parent may import."""
        self.prelude = ""
        """Code that runs before each candidate: the cures of the faults that were found before this one."""
        self._lock = threading.Lock()
        self._warmed = -1
        self._forks = True
        self._parent: subprocess.Popen[str] | None = None

    def close(self) -> None:
        if self._parent is not None:
            # A keeper must live to end what is below it.
            self._parent.terminate() if self.isolation.access else self._parent.kill()
            self._parent.communicate()
            self._parent = None

    def _start_parent(self, log: Path) -> subprocess.Popen[str]:
        folder = Path(tempfile.mkdtemp(dir=self.work, prefix="parent-"))
        with self.isolation.stage(folder, self.environment, is_parent=True) as stage, log.open("wb") as errors:
            return subprocess.Popen(
                [*stage.keeper, self.python, "-c", "from torchrepro_probe.probe.parent import serve; serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=self.values,
                env=stage.env | _PROBE_VARIABLES,
                text=True,
                start_new_session=True,
            )

    def _ask(self, *request: Any) -> Any:
        log = self.work / "parent.log"
        with self._lock:
            if self._parent is None:
                self._parent = self._start_parent(log)
            assert self._parent.stdin and self._parent.stdout
            with contextlib.suppress(BrokenPipeError):
                print(json.dumps(request), file=self._parent.stdin, flush=True)
            if reply := self._parent.stdout.readline():
                return json.loads(reply)
        last_line = read_tail(log).strip().rpartition("\n")[2] or "it ended without a word"
        if request[0] == "introduce":
            raise BadInputError(
                f"{self.python} cannot load torch: {last_line}.", "Name an interpreter with torch 2.11 or later."
            )
        raise RuntimeError(f"The warm parent died: {last_line}")

    @cached_property
    def facts(self) -> Facts:
        return Facts(**self._ask("introduce"))

    def warm(self, backend: str) -> None:
        if (level := _WARM_LEVELS.index(backend)) > self._warmed and self.facts:
            self._forks = self._ask("warm", backend)
            self._warmed = level

    def learn_imports(self, run: Run) -> None:
        """Have the parent import what this run loaded of torch, its packages and `libraries`, once for all runs."""
        loaded = [name for record in run.all(Imported) for name in record.modules]
        if self._forks and (modules := [m for m in loaded if m.partition(".")[0] in {*_OF_TORCH, *self.libraries}]):
            self._ask("import", *modules)
            if self.libraries or self.facts.cuda:  # One may have started threads, or touched the GPU.
                self._forks = self._ask("can_fork")

    def beside(self, python: Path) -> "Interpreter":
        """Another environment for the same job, under the same isolation. The caller closes it."""
        other = Interpreter(python, self.work, self.progress, self.memory, self.isolation)
        other.prelude = self.prelude
        return other

    def under(self, prelude: str) -> "Interpreter":
        """With the same parent, which only this one closes."""
        _ = self.facts
        other = copy.copy(self)
        other.prelude = prelude
        return other

    def with_libraries(self, libraries: frozenset[str]) -> "Interpreter":
        """The same environment with a parent of its own, as warm as this one. The caller closes it."""
        other = self.beside(self.python)
        other.libraries, other.environment = libraries, self.environment
        other.warm(_WARM_LEVELS[max(0, self._warmed)])
        return other

    def with_variables(self, variables: Mapping[str, str]) -> "Interpreter":
        """The same torch, imported under these variables. The caller closes it."""
        other = self.beside(self.python)
        other.environment |= variables
        return other

    def empty_cache(self, folder: Path) -> Path:
        """An Inductor cache with no graph in it. An earlier probe's entries could fake a fault, or hide one."""
        is_warm = self._warmed == _WARM_LEVELS.index("inductor")
        if is_warm and (toolchain := self.isolation.in_cache(Path(self.facts.toolchain))).is_dir():
            shutil.copytree(toolchain, folder, dirs_exist_ok=True)
        return folder

    def run(
        self, plan: Plan, limits: Limits, text: str | None = None, fresh: bool = False, files: Files | None = None
    ) -> Run:
        """Carry out a plan: on the user's `files`, or on `text` in an empty folder."""
        return self._until_open(lambda: self._run(plan, limits, text, fresh, files))

    def _until_open(self, attempt: Callable[[], Run]) -> Run:
        """Repeat a run for as long as its isolation learns how to redirect what it had refused."""
        while self.isolation.opens_more((run := attempt()).refusals) and not self.progress.stop.is_set():
            pass
        if run.failed and run.output.startswith(UNPROTECTED):
            raise BadInputError(f"{run.output}.", "To run the script unprotected, add --no-isolation.")
        return run

    def _run(self, plan: Plan, limits: Limits, text: str | None, fresh: bool, files: Files | None) -> Run:
        story = plan.mode if text is None and plan.entry else None
        forks = not fresh and self.facts.forks and self._forks
        keeper = self._parent.pid if forks and self._parent else 0
        with scratch("run-", self.work) as folder:
            if text is not None:
                plan = replace(plan, root=str(_write_alone(folder, text)), entry=REPRO_NAME)
                plan = replace(plan, builds_alone=self.facts.cuda, prelude=f"{self.prelude}\n{plan.prelude}")
            env = {"TORCHINDUCTOR_CACHE_DIR": str(folder / "cache"), **self.environment, **plan.env}
            plan = replace(plan, folder=str(folder), root=plan.root or str(folder))
            plan = replace(plan, values=str(self.values), kernels=str(self.kernels), lasting=self.isolation.lasting)
            stop = self.progress.stop.is_set if limits.can_be_stopped else bool
            with self.isolation.stage(folder, env, files, plan.args if files else (), keeper) as stage:
                plan = _staged(plan, stage)
                plan.save(path := folder / "plan.json")
                if not forks:
                    self.empty_cache(Path(env["TORCHINDUCTOR_CACHE_DIR"]))
                    start = f"from torchrepro_probe.probe.tasks.run import run_and_exit; run_and_exit({str(path)!r})"
                    variables = _PROBE_VARIABLES | plan.env | {PLAN_VARIABLE: str(path)}
                    return self._spawn(["-c", start], folder, stage, variables, limits, stop, story)
                scene = stage.scene.save() if stage.scene.mechanism == "overlay" else None
                pid = self._ask("fork", str(path), str(folder / "output"), scene)
                return self._watch(pid, stage, limits, stop, lambda: self._ask("reap", pid), story)

    def run_plainly(self, text: str, limits: Limits, env: Mapping[str, str]) -> Run:
        """`python repro.py` in an empty folder, with a clean environment and no cached graph.

        Nothing of the probe is loaded but the witness, which notes the error that ends the run.
        """

        def attempt() -> Run:
            with scratch("run-", self.work) as folder:
                own = {"TORCHINDUCTOR_CACHE_DIR": str(self.empty_cache(folder / "cache")), **env}
                own |= {"PYTHONPATH": BOOT_FOLDER, WITNESS_VARIABLE: str(folder)}
                with self.isolation.stage(folder, self.environment | own) as stage:
                    return self._spawn([REPRO_NAME], _write_alone(folder, text), stage, stage.env, limits, bool)

        return self._until_open(attempt)

    def _spawn(
        self,
        args: list[str],
        cwd: Path,
        stage: Stage,
        env: dict[str, str],
        limits: Limits,
        stop: Callable[[], bool],
        story: Mode | None = None,
    ) -> Run:
        with Path(stage.scene.folder, "output").open("ab") as output:
            child = subprocess.Popen(
                [*stage.keeper, self.python, *args],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=cwd,
                env=env,
                start_new_session=True,
            )
        return self._watch(child.pid, stage, limits, stop, child.wait, story)

    def _watch(
        self,
        pid: int,
        stage: Stage,
        limits: Limits,
        stop: Callable[[], bool],
        reap: Callable[[], int],
        story: Mode | None,
    ) -> Run:
        """Progress tells where the user's own script is, if the run has its mode as `story`."""
        folder = Path(stage.scene.folder)

        def output() -> str:
            return stage.outward(read_tail(folder / "output")) if (folder / "output").exists() else ""

        def doing() -> str:
            printed = (output().strip().splitlines() or [""])[-1][:_SHOWN_CHARACTERS]
            return watch.position.described(story == "shadow") + (f"; it last printed: {printed}" if printed else "")

        def interrupted() -> bool:
            self.progress.tick(doing=doing if story else str)
            return stop()

        started = time.monotonic()
        watch = Watch(pid, folder, replace(limits, memory=limits.memory or self.memory), interrupted)
        try:
            ending = watch.wait()
        finally:
            status = reap()
        seconds, code = time.monotonic() - started, status if ending == "exit" else None
        processes = read_processes(folder, stage.outward)
        return Run(ending, code, seconds, output(), processes, watch.stuck, watch.waited, started, stage.refusals(pid))


def _write_alone(folder: Path, text: str) -> Path:
    (alone := folder / "alone").mkdir()
    (alone / REPRO_NAME).write_text(text, encoding="utf-8")
    return alone


def _staged(plan: Plan, stage: Stage) -> Plan:
    """With the paths by which the run knows things."""
    paths = os.pathsep.join(filter(None, [BOOT_FOLDER, stage.env.get("PYTHONPATH")]))
    plan = replace(plan, env=stage.env | {"PYTHONPATH": paths})
    if not stage.scene.root:
        return plan
    stack = [(stage.inward(file), line) for file, line in plan.stack]
    covered = plan.coverage and {
        place: ran | {kind: [(stage.inward(file), line) for file, line in ran[kind]] for kind in ("lines", "functions")}
        for place, ran in plan.coverage.items()
    }
    return replace(plan, root=stage.root, args=stage.args, stack=stack, coverage=covered)
