"""Remedies that change how the script asks to be compiled."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from torchrepro_minify.remedies.code import Code, code_of, end_of, files_of
from torchrepro_minify.remedies.remedy import Clues, Edit, Remedy
from torchrepro_minify.wire.plan import Plan

_TORCHS_BACKENDS = ("inductor", "aot_eager", "eager")
_STAGES = {"inductor": "inductor", "aot_eager": "aot_autograd", "eager": "dynamo"}
_GUARDED = re.compile(r"^(?:tensor '|len\()?(?:([LG])\['(\w+)'\]|(\w+))([\w.\[\]']*?)(?:' size mismatch|\)? == )")


def _literal(value: Any) -> str:
    return f'"{value}"' if isinstance(value, str) else repr(value)


def _is_compile(node: ast.expr) -> bool:
    return getattr(node, "attr", getattr(node, "id", "")) == "compile"


def compile_call(clues: Clues) -> tuple[Code, ast.expr] | None:
    """The call, or the bare decorator. None where a library makes it."""
    if not clues.request or (code := code_of(clues.project, clues.request[0])) is None:
        return None
    line, statement = clues.request[1], code.statement_at(clues.request[1])
    decorators = getattr(statement, "decorator_list", [])
    nodes = [part for node in decorators or [statement] if node for part in ast.walk(node)]
    calls = [node for node in nodes if isinstance(node, ast.Call) and _is_compile(node.func)]
    found = [call for call in calls if decorators or call.lineno <= line <= end_of(call)[0]]
    return next(((code, node) for node in [*found, *filter(_is_compile, decorators)]), None)


def edits_for(clues: Clues, values: dict[str, str | None]) -> tuple[Edit, ...]:
    if (found := compile_call(clues)) is None:
        return ()
    code, node = found
    if isinstance(node, ast.Call):
        return tuple(code.with_keywords(node, values))
    given = ", ".join(f"{name}={value}" for name, value in values.items() if value)
    return (code.replaced(node, f"{code.text(node)}({given})"),)


def _argument(clues: Clues, name: str, value: Any, without: tuple[str, ...] = ()) -> Iterator[Remedy]:
    text = f"{name}={_literal(value)}"
    edits = edits_for(clues, {name: _literal(value)} | {own: None for own in without if own in clues.arguments})
    if clues.arguments.get(name, "").replace("'", '"') != _literal(value) and (edits or clues.project is None):
        shown, screen = f"torch.compile(..., {text})", Plan(overrides={name: value})
        does = f"`torch.compile` is given `{text}`."
        yield Remedy(
            (f"argument {text}",), does, shown, edits=edits, screen=screen, can_bring_faults=name != "fullgraph"
        )


def letting_the_graph_break(clues: Clues) -> Iterator[Remedy]:
    if clues.arguments.get("fullgraph") == "True":
        yield from _argument(clues, "fullgraph", False)


def other_arguments(clues: Clues) -> Iterator[Remedy]:
    if {"mode", "options"} & set(clues.arguments):
        yield from _argument(clues, "mode", "default", ("options",))
    for value in (True, False):
        yield from _argument(clues, "dynamic", value)


def earlier_backends(clues: Clues) -> Iterator[Remedy]:
    """For a backend of the user's own, torch's default comes first."""
    own = clues.arguments.get("backend", "inductor").strip("'\"")
    stages = list(_STAGES.values())
    first = stages.index(clues.stage) + 1 if clues.stage in stages else 0
    for backend in _TORCHS_BACKENDS[max(first, _TORCHS_BACKENDS.index(own) + 1 if own in _STAGES else 0) :]:
        yield from _argument(clues, "backend", backend, () if backend == "inductor" else ("mode", "options"))
        if clues.project and compile_call(clues) is None:
            text, screen = f'torch.compiler.set_stance(force_backend="{backend}")', Plan(overrides={"backend": backend})
            does = f"Every `torch.compile` is made to use the backend `{backend}`, since a library makes the call."
            yield Remedy((f"stance {backend}",), does, text, text, screen=screen, can_bring_faults=True)


def dynamic_value(clues: Clues) -> Iterator[Remedy]:
    """For a recompile storm. Dynamo prints a local variable without the `L[...]` by which it knows it."""
    if clues.report.recompile and (found := _GUARDED.match(clues.report.recompile.guard)):
        scope, quoted, bare, rest = found.groups()
        source = f"{scope or 'L'}['{quoted or bare}']{rest}"
        text = f'torch.compiler.config.dynamic_sources += ",{source}"'
        yield Remedy(("dynamic value",), f"`{quoted or bare}{rest}` is declared dynamic.", text, text)


def looser_marks(clues: Clues) -> Iterator[Remedy]:
    """`mark_dynamic` makes it an error for the code to fix a size, and its sibling does not."""
    calls = [(code, call) for code in files_of(clues.project) for call in code.calls("mark_dynamic")]
    edits = [
        code.replaced(call, f"torch._dynamo.maybe_mark_dynamic({', '.join(map(code.text, call.args))})")
        for code, call in calls
    ]
    if edits:
        does = "`maybe_mark_dynamic` takes the place of `mark_dynamic`."
        yield Remedy(("looser marks",), does, edits[0].text, edits=tuple(edits))


def compiling_in_place(clues: Clues) -> Iterator[Remedy]:
    """`Module.compile` leaves the module's type, attributes and keys as they were."""
    if (found := compile_call(clues)) is None or not isinstance(call := found[1], ast.Call) or not call.args:
        return
    code, statement = found[0], found[0].statement_at(call.lineno)
    if isinstance(statement, ast.Assign) and statement.value is call and code.has_own_lines(statement):
        target, module = code.text(statement.targets[0]), code.text(call.args[0])
        lines = [f"{target} = {module}"] * (target != module)
        lines.append(f"{target}.compile({', '.join(map(code.text, call.keywords))})")
        edit = code.replaced(statement, f"\n{code.indent(statement.lineno)}".join(lines))
        does = f"The module{code.at(statement)} is compiled in place, with `Module.compile`."
        yield Remedy(("compiled in place",), does, "\n".join(lines), edits=(edit,))
