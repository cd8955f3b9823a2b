"""Shrinks the functions that a step defines for an op such as `torch.cond`, and those of autograd functions."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from torchrepro_minify.candidates.graph.edits import Substitute, pruned
from torchrepro_minify.candidates.graph.passes.work import Work
from torchrepro_minify.candidates.graph.program import Program, Step, names_in
from torchrepro_minify.candidates.text import used_names
from torchrepro_minify.contract.parsing import parse


def _inner(tree: ast.Module) -> list[tuple[ast.FunctionDef, ast.stmt]]:
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    return [(function, statement) for function in functions for statement in function.body[:-1]]


def _without(code: str, position: int, operand: str | None) -> str:
    """Remove one inner statement. Its users take `operand` in its place."""
    function, statement = _inner(tree := parse(code))[position]
    function.body.remove(statement)
    if operand and isinstance(statement, ast.Assign):
        Substitute({ast.unparse(statement.targets[0]): operand}).visit(function)
    return ast.unparse(tree)


def _removals(code: str) -> Iterator[Callable[[], str]]:
    for position, (function, statement) in reversed(list(enumerate(_inner(parse(code))))):
        operands: list[str | None] = [None]
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) in used_names(function):
            operands = [name for name in names_in(ast.unparse(statement.value)) if name not in ("torch", "F", "ctx")]
        yield from (partial(_without, code, position, operand) for operand in operands)


def _in_a_step(program: Program, step: Step, removal: Callable[[], str]) -> Program:
    steps = tuple(replace(step, code=removal()) if other is step else other for other in program.steps)
    return pruned(replace(program, steps=steps))


def _in_a_class(program: Program, text: str, removal: Callable[[], str]) -> Program:
    return replace(program, classes=tuple(removal() if other is text else other for other in program.classes))


def _edits(program: Program) -> list[Callable[[], Program]]:
    return [
        *(partial(_in_a_step, program, step, removal) for step in program.steps for removal in _removals(step.code)),
        *(partial(_in_a_class, program, text, removal) for text in program.classes for removal in _removals(text)),
    ]


def shrink_bodies(work: Work) -> None:
    work.search.sweep(_edits)
