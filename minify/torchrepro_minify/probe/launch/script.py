"""Runs a script as `python script.py` would."""

import importlib.util
import os
import runpy
import sys
from pathlib import Path
from typing import Any

from .attach import attach
from .journal import Journal
from .plan import Plan


def enter_project(plan: Plan) -> None:
    first = plan.root if plan.is_module else str(Path(plan.root, plan.entry).parent)
    named = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry and entry not in sys.path]
    sys.path[:] = [first, *named, *(entry for entry in sys.path if entry)]
    importlib.invalidate_caches()


def run_script(plan: Plan, extra_globals: dict[str, Any] | None = None) -> dict[str, Any]:
    enter_project(plan)
    sys.argv = [plan.entry, *plan.args]
    if "torch" in sys.modules:
        attach(plan)
    try:
        if plan.is_module:
            return runpy.run_module(plan.entry, extra_globals, "__main__", alter_sys=True)
        return runpy.run_path(str(Path(plan.root, plan.entry)), extra_globals, "__main__")
    finally:
        if session := sys.modules.get(f"{__package__}.session"):
            session.end()


def report_measurements(plan: Plan) -> None:
    """Run a repro's check without its assertion, and report the two numbers that it would compare."""
    names = run_script(plan)
    Journal(plan.folder).write("result", eager=names["eager"], compiled=names["compiled"])


def find_missing_modules(plan: Plan) -> None:
    enter_project(plan)
    missing = [name for name in plan.details["modules"] if importlib.util.find_spec(name) is None]
    Journal(plan.folder).write("result", missing=missing)


def print_versions(plan: Plan) -> None:
    from torch.utils.collect_env import get_pretty_env_info

    Journal(plan.folder).write("result", text=get_pretty_env_info())
