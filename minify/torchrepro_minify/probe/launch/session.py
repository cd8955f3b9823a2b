"""Sets one process up to run under a plan."""

import atexit
import builtins
import random
import sys
from functools import partial
from typing import Any

import torch

from ...wire.plan import Plan
from ..errors import hide_frames_from_pytest
from ..internals import exports, hooks, kernels, warming
from ..journal import Journal
from ..printing import tensors
from ..recording.exporting import Exporting
from ..recording.moved import MovedRecorder
from ..recording.race import RaceRecorder
from ..recording.recorder import Recorder
from ..recording.shadow import ShadowRecorder
from . import disturbance, fake_cuda, introspection, suites
from .importing import after_import

_RECORDERS = {"shadow": ShadowRecorder, "race": RaceRecorder, "moved": MovedRecorder}

recorder: Recorder | None = None
_exporting: Exporting | None = None


def begin(plan: Plan) -> None:
    global recorder, _exporting
    warming.restore_threads()
    after_import("_pytest", hide_frames_from_pytest)
    # The same seeds in every run make runs comparable, even for a script that sets none.
    random.seed(0)
    torch.manual_seed(0)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(0)
    vars(builtins)["recorded"] = partial(tensors.load, plan.values)
    if plan.kernels and plan.mode not in ("eager", "moved"):
        kernels.share(plan.kernels)
    if plan.builds_alone:
        warming.build_in_this_process()
    if plan.fake_cuda:
        fake_cuda.install()
    if plan.overrides:
        hooks.force_compile_arguments(plan.overrides)
    if plan.mode != "plain":
        recorder = _RECORDERS.get(plan.mode, Recorder)(plan, Journal(plan.folder))
        recorder.install()
        suites.listen(recorder.journal)
        exports.watch_exports(_exporting := Exporting(recorder))
        atexit.register(end)
    if plan.export_overrides:
        exports.force_export_arguments(plan.export_overrides)
    if plan.disturbed and recorder:
        jump = disturbance.disturb()
        recorder.around_call = lambda proceed: (jump(), proceed())[1]
        introspection.listen(plan.root, recorder.on_introspection)
    exec(plan.prelude, {"torch": torch})


def end(script_globals: dict[str, Any] | None = None) -> None:
    if recorder is not None and _exporting is not None:
        _exporting.finish()
        recorder.finish(script_globals)
