"""Eager runs of a candidate that tell the passes what its variables and expressions held."""

import contextlib
from collections import Counter
from dataclasses import replace
from typing import Any

from ...wire.graphs import StoredValue
from ...wire.plan import Plan
from ...wire.records import Expressions, Variables
from ..internals import graphs
from ..journal import Journal
from ..launch.script import run_script
from ..lifting.coverage import as_if_compiling
from ..lifting.literals import NoLiteralError, literal
from ..printing.tensors import Keeper

_MAX_LITERAL = 300
_FEW_ROUNDS = 4


def record_variables(plan: Plan) -> None:
    """For a graph candidate: a file that defines `fn`, `calls()` and `contexts()`, and calls `note` after each step."""
    keeper = Keeper(plan.values)
    calls: list[dict[str, StoredValue]] = []

    def note(name: str, value: Any) -> None:
        if graphs.is_plain_tensor(value) or type(value) in (bool, int, float):
            calls[-1][name] = replace(keeper.describe(value), storage=0, offset=0, leaf=True)

    names, raised = run_script(plan, {"note": note}), False
    for arguments in names["calls"]():
        calls.append({})
        with contextlib.ExitStack() as stack:
            for context in names["contexts"]():
                stack.enter_context(context)
            try:
                names["fn"](*arguments)
            except Exception:
                raised = True
    Journal(plan.folder).write(Variables(calls, raised))


def _short_literal(value: Any) -> str | None:
    try:
        return text if len(text := literal(value)) <= _MAX_LITERAL else None
    except (NoLiteralError, RecursionError, RuntimeError, AttributeError):  # Some are only half built.
        return None


def record_expressions(plan: Plan) -> None:
    """For a source candidate whose expressions the controller has wrapped as `_note_(NUMBER, expression)`."""
    values: dict[int, str | None] = {}
    later: dict[int, list[str | None]] = {}
    counts: Counter[int] = Counter()

    def note(number: int, value: Any) -> Any:
        counts[number] += 1
        if counts[number] == 1:
            values[number] = _short_literal(value)
        elif counts[number] <= _FEW_ROUNDS and values[number]:
            later.setdefault(number, []).append(_short_literal(value))
        return value

    try:
        with as_if_compiling(plan.as_if_compiling):
            run_script(plan, {"_note_": note})
    finally:  # The fault may be that only eager raises.
        Journal(plan.folder).write(Expressions(values, dict(counts), later))
