"""Tasks on a candidate of the graph route: a file that defines `fn`, `calls()` and `contexts()`."""

import contextlib
from typing import Any

from .internals import graphs
from .journal import Journal
from .numerics.compare import compare
from .numerics.sides import Call
from .plan import Plan
from .script import run_script
from .tensors import Keeper


def _enter(stack: contextlib.ExitStack, names: dict[str, Any]) -> None:
    for context in names["contexts"]():
        stack.enter_context(context)


def record_values(plan: Plan) -> None:
    """Run each call in eager, and describe every variable at the moment it is made."""
    keeper = Keeper(plan.values)
    calls: list[dict[str, Any]] = []

    def note(name: str, value: Any) -> None:
        if graphs.is_plain_tensor(value):
            calls[-1][name] = {**keeper.describe(value), "storage": 0, "offset": 0, "leaf": True}
        elif type(value) in (bool, int, float):
            calls[-1][name] = keeper.describe(value)

    names = run_script(plan, {"note": note})
    for arguments in names["calls"]():
        calls.append({})
        with contextlib.ExitStack() as stack:
            _enter(stack, names)
            names["fn"](*arguments)
    Journal(plan.folder).write("result", calls=calls)


def compare_with_eager(plan: Plan) -> None:
    """Make every call on both sides, and report the mismatches of the last."""
    names = run_script(plan)
    compiled = names["compile_fn"]()
    for arguments in names["calls"]():
        with contextlib.ExitStack() as stack:
            _enter(stack, names)
            outputs = range(plan.details["outputs"]) if plan.details["backward"] else ()
            call = Call(arguments, None, outputs, summed=plan.details["backward"] == "sum")
            found = compare(call, names["fn"], _marking(compiled, plan.details["dynamic"]))
    Journal(plan.folder).write("result", mismatches=found.mismatches)


def _marking(compiled: Any, dynamic: list[list[int]]) -> Any:
    """Marks are attributes of a tensor, which its copies lack."""

    def call(*arguments: Any) -> Any:
        for value, dims in zip(arguments, dynamic, strict=True):
            for dim in dims:
                graphs.mark_dynamic(value, dim)
        return compiled(*arguments)

    return call
