"""Runs a repro, and lists the parts of the compiler that it uses."""

import functools

from ...wire.plan import Plan
from ..internals import parts
from ..journal import Journal
from ..launch.script import run_script


def list_parts(plan: Plan) -> None:
    parts.watch(functools.cache(Journal(plan.folder).write))
    run_script(plan)
