"""Runs a repro under TORCH_TRACE, in a process that has imported torch already."""

from ...wire.plan import Plan
from ..internals.tools import start_tracing
from ..launch.script import run_script


def trace(plan: Plan) -> None:
    start_tracing()
    run_script(plan)
