"""Shrinks the functions that a step defines for an op such as `torch.cond`."""

import ast
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from torchrepro_minify.candidates.graph.edits import Substitute, pruned
from torchrepro_minify.candidates.graph.passes.work import Work
from torchrepro_minify.candidates.graph.program import Program, Step, names_in
from torchrepro_minify.candidates.text import used_names


def _inner(tree: ast.Module) -> list[tuple[ast.FunctionDef, ast.stmt]]:
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    return [(function, statement) for function in functions for statement in function.body[:-1]]


def _without(program: Program, step: Step, position: int, operand: str | None) -> Program:
    """Remove one inner statement. Its users take `operand` in its place."""
    function, statement = _inner(tree := ast.parse(step.code))[position]
    function.body.remove(statement)
    if operand and isinstance(statement, ast.Assign):
        Substitute({ast.unparse(statement.targets[0]): operand}).visit(function)
    steps = tuple(replace(step, code=ast.unparse(tree)) if other is step else other for other in program.steps)
    return pruned(replace(program, steps=steps))


def _edits(program: Program) -> list[Callable[[], Program]]:
    found: list[Callable[[], Program]] = []
    for step in program.steps:
        for position, (function, statement) in reversed(list(enumerate(_inner(ast.parse(step.code))))):
            operands: list[str | None] = [None]
            if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) in used_names(function):
                operands = [name for name in names_in(ast.unparse(statement.value)) if name not in ("torch", "F")]
            found += [partial(_without, program, step, position, operand) for operand in operands]
    return found


def shrink_bodies(work: Work) -> None:
    work.search.sweep(_edits)
