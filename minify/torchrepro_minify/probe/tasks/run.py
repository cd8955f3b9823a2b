"""Carries out one plan in this process."""

import importlib
import os
import sys
import threading
import traceback
from pathlib import Path
from typing import Any, NoReturn

from ...wire.plan import PLAN_VARIABLE, Plan
from ...wire.records import Exited, Fatal, Imported, Noted
from ..errors import describe_error
from ..journal import Journal, flush_streams

_IDLE_SECONDS = 1.5
TASKS = {
    "script": ("..launch.script", "run_script"),
    "variables": (".values", "record_variables"),
    "expressions": (".values", "record_expressions"),
    "lift": (".lifting", "lift_frames"),
    "inline": (".inlining", "inline_libraries"),
    "installed": (".environment", "find_installed"),
    "versions": (".environment", "collect_versions"),
    "bisect": (".bisecting", "bisect"),
    "parts": (".listing", "list_parts"),
    "trace": (".tracing", "trace"),
    "draft": (".drafting", "draft"),
    "replay": (".replaying", "replay_dump"),
}


def run_and_exit(plan_path: str) -> NoReturn:
    """Exit as Python would, but without tearing the interpreter down, which costs more than most probes."""
    plan = Plan.load(plan_path)
    pid = os.getpid()
    os.environ.update(plan.env)
    if plan.mode != "plain":
        os.environ[PLAN_VARIABLE] = plan_path
    os.chdir(plan.root)
    status, last = 0, next(reversed(sys.modules))
    try:
        module, function = TASKS[plan.task]
        getattr(importlib.import_module(module, __package__), function)(plan)
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        Journal(plan.folder).write(Exited(describe_error(stop).outer_frames))
        if not isinstance(stop.code, int | None):
            print(stop.code, file=sys.stderr)
    except BaseException as error:
        status = 1
        Journal(plan.folder).write(Fatal(describe_error(error)))
        traceback.print_exc()
    Journal(plan.folder).write(Imported(_imported_after(last)))
    if status == 0 and os.getpid() == pid:
        _wait_for_the_rest(plan)
    flush_streams()
    os._exit(status & 0xFF)


def _imported_after(last: str) -> list[str]:
    """In a fork, a look at every module's name would copy each page that holds one: a quarter of a short run's time."""
    return list(iter(reversed(sys.modules).__next__, last))[::-1]


def _ticks(pid: int) -> int:
    """Of processor time, so far."""
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]))


def _wait_for_child(child: Any, plan: Plan) -> None:
    """Not for one that only idles, as a monitor does, where the compiled calls were the script's own."""
    is_the_worker = Path(plan.folder, f"{os.getpid()}.status").exists
    while child.is_alive():
        before = _ticks(child.pid)
        child.join(_IDLE_SECONDS)
        is_idle = child.is_alive() and _ticks(child.pid) - before <= 1
        if is_idle and is_the_worker() and not Path(plan.folder, f"{child.pid}.status").exists():
            Journal(plan.folder).write(Noted("idle child"))
            return


def _wait_for_the_rest(plan: Plan) -> None:
    for thread in threading.enumerate():
        # An executor's idle threads end only in the tear-down that is skipped here.
        idle = thread.name.startswith("ThreadPoolExecutor") or "concurrent.futures" in type(thread).__module__
        if not thread.daemon and not idle and thread is not threading.current_thread():
            thread.join()
    if multiprocessing := sys.modules.get("multiprocessing"):
        for child in multiprocessing.active_children():
            if not child.daemon:
                _wait_for_child(child, plan)
