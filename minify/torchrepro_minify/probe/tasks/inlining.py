"""Puts copies of what a candidate runs of libraries in place of its imports of them."""

import ast
import contextlib
import sys
from pathlib import Path
from types import FrameType
from typing import Any

from ...wire.plan import Plan
from ...wire.records import Inlined
from ..journal import Journal
from ..launch.script import run_script
from ..lifting.copier import Copier
from ..lifting.coverage import Coverage, as_if_compiling, runs_copied_code
from ..lifting.sources import Rebinder


def _run_and_cover(plan: Plan, coverage: Coverage) -> None:
    """What runs while a module is imported has left its mark on the objects, and is not copied."""
    importing: list[FrameType] = []

    def until_imported(_frame: FrameType, event: str, _argument: Any) -> Any:
        if event == "return":
            importing.pop()
        return until_imported

    def trace(frame: FrameType, event: str, _argument: Any) -> Any:
        if event == "call" and (importing or not runs_copied_code(frame)):
            return None
        if event == "call" and frame.f_code.co_name == "<module>" and frame.f_globals["__name__"] != "__main__":
            importing.append(frame)
            return until_imported
        coverage.note(frame)
        return trace

    sys.settrace(trace)
    try:
        with contextlib.suppress(Exception):  # The fault may be that only eager raises.
            run_script(plan)
    finally:
        sys.settrace(None)


def _own_names(tree: ast.Module) -> set[str]:
    stored = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    defined = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    return stored | defined | {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}


def inline_libraries(plan: Plan) -> None:
    coverage = Coverage()
    with as_if_compiling(plan.as_if_compiling):
        _run_and_cover(plan, coverage)
    for keeps_wrappers in (False, True):
        tree = ast.parse(Path(plan.root, plan.entry).read_bytes())
        copier = Copier(coverage, keeps_wrappers, plan.as_if_compiling)
        copier.sheet.reserve(_own_names(tree))
        own = ast.unparse(ast.fix_missing_locations(Rebinder({}, copier.bind, bool).visit(tree)))
        Journal(plan.folder).write(Inlined("\n".join(["import torch", *copier.take(), own]), copier.sheet.borrowed))
