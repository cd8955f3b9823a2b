"""Sets one process up to run under a plan."""

import atexit
import builtins
import ctypes
import random
import sys
from functools import partial

import torch

from . import fake_cuda, tensors
from .internals import hooks, kernels, warming
from .journal import Journal
from .plan import Plan
from .race import RaceRecorder
from .recorder import Recorder
from .shadow import ShadowRecorder

_M_PERTURB, _PATTERN = -6, 0xC0
"""See mallopt(3)."""

recorder: Recorder | None = None


def begin(plan: Plan) -> None:
    global recorder
    warming.restore_threads()
    # The same seeds in every run make runs comparable, even for a script that sets none.
    random.seed(0)
    torch.manual_seed(0)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(0)
    if plan.other_garbage:
        ctypes.CDLL(None).mallopt(_M_PERTURB, _PATTERN)
    vars(builtins)["recorded"] = partial(tensors.load, plan.values)
    if plan.kernels and plan.mode != "eager":
        kernels.share(plan.kernels)
    if plan.fake_cuda:
        fake_cuda.install()
    if plan.overrides:
        hooks.force_compile_arguments(plan.overrides)
    if plan.mode != "plain":
        kind = {"shadow": ShadowRecorder, "race": RaceRecorder}.get(plan.mode, Recorder)
        recorder = kind(plan, Journal(plan.folder))
        recorder.install()
        atexit.register(end)
    exec(plan.prelude, {"torch": torch})


def end() -> None:
    if recorder is not None:
        recorder.finish()
