"""The warm parent: imports torch once, then forks a child for each plan. One JSON line asks, one answers."""

import contextlib
import gc
import importlib
import json
import os
import platform
import signal
import sys
import tempfile
from typing import Any, NoReturn

from .launch import pages
from .launch.loading import load_torch_quickly
from .tasks.run import run_and_exit

_MANY_MODULES = 100


def _fork(plan_path: str, output: str, scene: str | None, private: list[int]) -> int:
    gc.freeze()  # A collection in the child would touch, and so copy, every page of the parent's.
    if (pid := os.fork()) == 0:
        _become_child(plan_path, output, scene, private)
    return pid


def _become_child(plan_path: str, output: str, scene: str | None, private: list[int]) -> NoReturn:
    gc.enable()
    os.setsid()
    for descriptor in private:
        os.close(descriptor)
    log = os.open(output, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    os.dup2(log, 1)
    os.dup2(log, 2)
    if scene:
        _enter(scene)
    tempfile.tempdir = None  # The run may have a temporary folder of its own.
    run_and_exit(plan_path)


def _enter(scene: str) -> None:
    """Fresh overlays, in place of the parent's. No code of the user's runs without them."""
    from ..isolation import overlays
    from ..isolation.scene import Scene, give_up

    try:
        overlays.enter(Scene.load(scene))
    except BaseException as error:
        give_up(error)


def _introduce() -> dict[str, Any]:
    # Asking NVML leaves CUDA untouched, which a parent must until it forks.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    load_torch_quickly()
    import torch

    from .internals import settings, warming

    if trouble := warming.why_no_kernel_runs() if torch.cuda.is_available() else "":
        del os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"]  # NVML lists the GPU all the same.
    warming.import_compiler()
    _import([f"{__package__}.{name}" for name in ("launch.session", "tasks.values")])
    importlib.import_module("..isolation.overlays", __package__)
    return {
        "torch": str(torch.__version__),
        "python": platform.python_version(),
        "cuda": not trouble and torch.cuda.is_available(),
        "gpu_trouble": trouble,
        "has_cuda_build": torch.version.cuda is not None,
        "cpu_capability": torch.backends.cpu.get_cpu_capability(),
        "defaults": settings.current(),
        "modules": sorted({name.partition(".")[0] for name in sys.modules}),
        "forks": warming.can_fork(),
        "toolchain": str(warming.toolchain_folder()),
    }


def _warm(level: str) -> bool:
    from .internals import warming

    warming.warm(level)
    pages.collapse()
    return warming.can_fork()


def _can_fork() -> bool:
    from .internals import warming

    return warming.can_fork()


def _import(modules: list[str]) -> None:
    for name in modules:
        with contextlib.suppress(Exception):  # Generated modules have names in torch too.
            importlib.import_module(name)
    if len(modules) >= _MANY_MODULES:
        pages.collapse()


def serve() -> None:
    gc.disable()  # Imports make little garbage, and looking for it is a good part of their time.
    requests, replies = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    children: set[int] = set()
    for line in open(requests, closefd=False):  # noqa: SIM115
        operation, *arguments = json.loads(line)
        reply: Any = None
        if operation == "introduce":
            reply = _introduce()
        elif operation == "warm":
            reply = _warm(arguments[0])
        elif operation == "import":
            _import(arguments)
        elif operation == "can_fork":
            reply = _can_fork()
        elif operation == "fork":
            reply = _fork(arguments[0], arguments[1], arguments[2], [requests, replies])
            children.add(reply)
        elif operation == "reap":
            reply = os.waitstatus_to_exitcode(os.waitpid(arguments[0], 0)[1])
            children.discard(arguments[0])
        with open(replies, "w", closefd=False) as stream:
            stream.write(json.dumps(reply) + "\n")
    for pid in children:  # The controller is gone, and nobody else would end these.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)
    os._exit(0)
