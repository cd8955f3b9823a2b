"""Remedies that take a statement or a function out of the graph."""

import ast
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from torchrepro_minify.remedies.arguments import edits_for
from torchrepro_minify.remedies.code import Code, Function, statements_at
from torchrepro_minify.remedies.libraries import in_a_library
from torchrepro_minify.remedies.remedy import Clues, Edit, Remedy

_DISABLE = "torch.compiler.disable"
_MOST_STATEMENTS = 2
_SIMPLE = ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Delete


def _remedy(kind: str, does: str, edit: Edit) -> Remedy:
    shown = textwrap.dedent(edit.text).strip()
    return Remedy((kind,), does, shown, edits=(edit,), mark=_DISABLE, takes_code_out=kind != "graph break")


def _binds_a_name(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load) for node in ast.walk(statement))


def _needs_its_function(node: ast.AST) -> bool:
    is_bound = isinstance(node, ast.Yield | ast.YieldFrom | ast.Await | ast.NamedExpr)
    return is_bound or (isinstance(node, ast.Name) and node.id in ("super", "locals", "vars"))


def _statement(code: Code, statement: ast.stmt) -> Iterator[Remedy]:
    """One that stores into an object goes whole. Of any other, the value goes."""
    does = f"The statement{code.at(statement)} is wrapped in `{_DISABLE}`."
    value = next(filter(None, (getattr(statement, name, None) for name in ("value", "test", "iter"))), None)
    if value and any(map(_needs_its_function, ast.walk(value))):
        return
    if isinstance(statement, _SIMPLE) and not _binds_a_name(statement) and code.has_own_lines(statement):
        indent = code.indent(statement.lineno)
        step = "\t" if "\t" in indent else "    "
        body = code.text(statement).replace("\n", f"\n{step}")
        text = f"\n{indent}".join([f"@{_DISABLE}", "def in_eager():", f"{step}{body}", "in_eager()"])
        yield _remedy("statement in eager", does, code.replaced(statement, text))
    elif value and not isinstance(value, ast.Name | ast.Constant):
        text = code.text(value)
        text = f"({text})" if isinstance(value, ast.Tuple) and not text.startswith("(") else text
        yield _remedy("statement in eager", does, code.replaced(value, f"{_DISABLE}(lambda: {text})()"))


def _split(code: Code, statement: ast.stmt) -> Iterator[Remedy]:
    if code.has_own_lines(statement) and not isinstance(statement, Function):
        does = f"A graph break is put before the statement{code.at(statement)}."
        yield _remedy("graph break", does, code.above(statement, f"{_DISABLE}(lambda: None)()"))


def _function(code: Code, statement: ast.stmt) -> Iterator[Remedy]:
    if function := code.function_at(statement.lineno):
        does = f"`{function.name}`{code.at(function)} is decorated with `{_DISABLE}`."
        yield _remedy("function in eager", does, code.above(function, f"@{_DISABLE}"))


def _in_libraries(clues: Clues) -> Iterator[Remedy]:
    """The function that holds the guilty line, and then the one that the user's code calls."""
    for file, line in dict.fromkeys([*clues.library[-1:], *clues.library[:1]]):
        if (found := in_a_library(Path(file), line)) and found.can_be_replaced:
            name = f"{found.module}.{found.function}"
            text = f"import {found.module}\n{name} = {_DISABLE}({name})"
            yield Remedy(("library in eager",), f"`{name}` is wrapped in `{_DISABLE}`.", text, text, mark=_DISABLE)


def _narrowest_first(clues: Clues) -> Iterator[Remedy]:
    statements = list(statements_at(clues.project, clues.statements))
    yield from _in_libraries(clues)
    for ways, own in ((_statement, statements), (_split, statements[:-1] or statements), (_function, statements)):
        for code, statement in own[:_MOST_STATEMENTS]:
            yield from ways(code, statement)


def out_of_the_graph(clues: Clues) -> Iterator[Remedy]:
    """Under `fullgraph=True`, each also has to let the graph break."""
    loosened = edits_for(clues, {"fullgraph": "False"}) if clues.arguments.get("fullgraph") == "True" else ()
    for remedy in dict.fromkeys(_narrowest_first(clues)):
        does = f"{remedy.does} `torch.compile` is given `fullgraph=False`."
        yield replace(remedy, does=does, edits=(*remedy.edits, *loosened)) if loosened else remedy
