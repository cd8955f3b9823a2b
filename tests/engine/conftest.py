"""One warm parent serves every engine test. TORCHREPRO_TEST_PYTHON names another torch environment to test."""

import os
import shutil
import sys
import textwrap
import threading
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import pytest

from torchrepro_minify import intake
from torchrepro_minify.contract.options import JobOptions
from torchrepro_minify.contract.report import Report
from torchrepro_minify.contract.spec import JobSpec, UnpackLimits
from torchrepro_minify.job import carry_out
from torchrepro_minify.pipeline.diagnose.verdict import diagnose
from torchrepro_minify.runtime.interpreter import Interpreter
from torchrepro_minify.runtime.observer import Observer
from torchrepro_minify.runtime.progress import Progress
from torchrepro_minify.wire.plan import Plan

# Spinning threads take the other workers' cores. Left in the environment, jobs would take it for the user's setting.
with mock.patch.dict(os.environ, OMP_WAIT_POLICY="PASSIVE"):
    import torch  # noqa: F401

PYTHON = Path(os.environ.get("TORCHREPRO_TEST_PYTHON", sys.executable))


@pytest.fixture(scope="session")
def warm_parent(tmp_path_factory):
    interpreter = Interpreter(PYTHON, tmp_path_factory.mktemp("parent"), None)
    interpreter.warm("inductor")  # Or else each fork that meets Inductor would test the processor anew.
    yield interpreter
    interpreter.close()


@pytest.fixture
def compiler():
    if shutil.which("g++") is None and not os.environ.get("CI"):
        pytest.skip("needs g++")


@pytest.fixture
def torch_with_these_bugs(warm_parent):
    if not warm_parent.facts.torch.startswith("2.13.") and not os.environ.get("CI"):
        pytest.skip("needs the bugs of torch 2.13")


@dataclass
class Engine:
    interpreter: Interpreter
    folder: Path
    on_event = staticmethod(lambda event: None)

    def __post_init__(self):
        self.stop = threading.Event()
        self.events = []
        self.jobs = 0

    def _start(self, source, options):
        self.jobs += 1
        work = self.folder.with_name(f"{self.folder.name}-job{self.jobs}")
        work.mkdir()
        self.out = work / "out"
        if isinstance(source, str):
            (self.folder / "train.py").write_text(textwrap.dedent(source).lstrip("\n"))
            source = self.folder / "train.py"
        options = JobOptions(**{"explain": False, **options})
        self.interpreter.work, self.interpreter.memory = work, None
        self.interpreter.progress = Progress(options.budget, self._record, self.stop)
        return source, work, options

    def _record(self, event):
        self.events.append(event)
        self.on_event(event)

    def stop_when(self, is_enough):
        """Ends the search at the first best candidate whose event will do. The rest would only polish it."""
        self.on_event = lambda event: event.kind == "best" and is_enough(event) and self.stop.set()

    def stop_after(self, improvements):
        self.stop_when(lambda _: sum(event.kind == "best" for event in self.events) > improvements)

    def diagnose(self, source, memory=None, **options) -> Report:
        source, work, options = self._start(source, options)
        self.interpreter.memory = memory
        project = intake.prepare(source, options, work, UnpackLimits())
        observer = Observer(project, options, self.interpreter)
        self.observer, self.logs = observer, observer.logs
        return diagnose(observer).report

    def run(
        self, source, task="minify", resume=None, fresh=False, may_slip=False, known=None, project=None, **options
    ) -> Report:
        """Unless `fresh`, a fork verifies the repro, which saves two imports of torch."""
        source, work, options = self._start(source, options)
        spec = JobSpec(task=task, input=source, out=self.out, work=work, python=PYTHON, options=options, resume=resume)
        if known:
            (work / "known.json").write_text(known.model_dump_json())
        spec = spec.model_copy(update={"known": known and work / "known.json", "project": project})
        with pytest.MonkeyPatch.context() as patch:
            if not fresh:
                patch.setattr(self.interpreter, "run_plainly", self._run_in_a_fork)
            report = carry_out(spec, self.interpreter)
        if not may_slip:
            for error in self.interpreter.progress.slips.values():
                raise error
        return report

    def _run_in_a_fork(self, text, limits, env):
        return self.interpreter.run(Plan(env=dict(env)), replace(limits, can_be_stopped=False), text)

    @property
    def repro(self):
        return (self.out / "repro.py").read_text()


@pytest.fixture
def engine(warm_parent, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # Each run of a user's suite would import all of ours.
    return Engine(warm_parent, tmp_path)
