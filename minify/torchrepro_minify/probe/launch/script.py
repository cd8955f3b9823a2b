"""Runs a script as `python script.py` would."""

import os
import runpy
import sys
from pathlib import Path
from typing import Any

from ...wire.plan import Plan
from .attach import attach
from .shell import run_launcher


def enter_project(plan: Plan) -> None:
    first = plan.root if plan.is_module else str(Path(plan.root, plan.entry).parent)
    named = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry and entry not in sys.path]
    sys.path[:] = [first, *named, *(entry for entry in sys.path if entry)]
    for entry in sys.path:
        sys.path_importer_cache.pop(entry, None)


def run_script(plan: Plan, extra_globals: dict[str, Any] | None = None) -> dict[str, Any]:
    if plan.is_shell:
        run_launcher(plan)
    enter_project(plan)
    sys.argv = [plan.entry, *plan.args]
    if "torch" in sys.modules:
        attach(plan)
    names = None
    try:
        if plan.is_module:
            names = runpy.run_module(plan.entry, extra_globals, "__main__", alter_sys=True)
        else:
            names = runpy.run_path(str(Path(plan.root, plan.entry)), extra_globals, "__main__")
        return names
    finally:
        if session := sys.modules.get(f"{__package__}.session"):
            session.end(names)
