"""An eager run of a source candidate whose expressions the controller has wrapped as `_note_(NUMBER, expression)`."""

from typing import Any

from .journal import Journal
from .lifting.literals import NoLiteralError, literal
from .plan import Plan
from .script import run_script

_MAX_LITERAL = 300


def trace_script(plan: Plan) -> None:
    values: dict[int, str | None] = {}

    def note(number: int, value: Any) -> Any:
        if number not in values:
            try:
                text = literal(value)
                values[number] = text if len(text) <= _MAX_LITERAL else None
            except (NoLiteralError, RecursionError, RuntimeError, AttributeError):  # Some are only half built.
                values[number] = None
        return value

    run_script(plan, {"_note_": note})
    Journal(plan.folder).write("result", values=values)
