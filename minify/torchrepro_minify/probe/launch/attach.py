"""Starts recording in a process of the script's own, once that process has imported torch."""

import os

from ...wire.plan import PLAN_VARIABLE, Plan
from .importing import after_import
from .loading import load_torch_quickly

_attached = False


def attach(plan: Plan) -> None:
    global _attached
    if _attached:
        return
    _attached = True
    from .session import begin

    begin(plan)


def attach_when_imported() -> None:
    """Waiting for the script's own import lets it set the variables that torch reads while loading."""
    load_torch_quickly()
    after_import("torch", lambda: attach(Plan.load(os.environ[PLAN_VARIABLE])) if PLAN_VARIABLE in os.environ else None)
