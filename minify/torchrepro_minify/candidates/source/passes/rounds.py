"""For a fault that needs a few calls which differ: has the loop hand each call its recorded input."""

import ast
import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

from torchrepro_minify.candidates.source.passes.functions import Rename, bindings, callers_of, owner_of
from torchrepro_minify.candidates.source.passes.work import Work, nodes_of
from torchrepro_minify.candidates.source.script import Change, Script
from torchrepro_minify.candidates.source.trees import replace_node
from torchrepro_minify.candidates.text import bound_names, used_names
from torchrepro_minify.contract.parsing import parse_expression

_FEW_ROUNDS = 3


def _leave_to_the_caller(tree: ast.Module, function: ast.FunctionDef) -> bool:
    """The value that a function makes first becomes its parameter, in place of those that only it read."""
    first: Any = function.body[0]
    callers, rest = callers_of(tree, function), ast.Module(function.body[1:], [])
    receiver = getattr(callers[0].func, "value", callers[0].func) if callers and owner_of(tree, function) else None
    if len(callers) != 1 or (given := bindings(function, callers[0], receiver)) is None:
        return False
    name = first.targets[0].id
    given[name] = Rename(given).visit(first.value)
    names = [own.arg for own in function.args.args]
    kept = [own for own in names if own != name and (own in used_names(rest) or (receiver and own == names[0]))]
    function.args, function.body = (
        ast.arguments([], list(map(ast.arg, [*kept, name])), None, [], [], None, []),
        rest.body,
    )
    callers[0].args, callers[0].keywords = [given[own] for own in [*kept, name][bool(receiver) :]], []
    return True


def _start_from_values(tree: ast.Module, function: ast.FunctionDef, count: int, values: list[str]) -> bool:
    """Each caller hands in what the function had made after so many statements, and those statements go."""
    callers = sorted(callers_of(tree, function), key=lambda call: (call.lineno, call.col_offset))
    made: Any = function.body[count - 1]
    receiver = function.args.args[: bool(owner_of(tree, function))]
    function.args = ast.arguments([], [*receiver, ast.arg(made.targets[0].id)], None, [], [], None, [])
    del function.body[:count]
    for call, value in zip(callers, values, strict=False):
        call.args, call.keywords = [parse_expression(value)], []
    return len(callers) == len(values)


def _loop_of(node: Any) -> Any:
    return node if isinstance(node, ast.For) else node.generators[0]


def _over_values(_tree: ast.Module, node: Any, place: int, values: list[str]) -> bool:
    expression, loop = list(ast.walk(node))[place], _loop_of(node)
    variables = bound_names(loop.target)
    replace_node(node, expression, stand_in := ast.Name("_", ast.Load()))
    loop.iter = parse_expression(f"({', '.join(values)},)")
    is_free = not used_names(node) & variables
    stand_in.id = "given" if values[0].startswith("torch.") else min(variables, default="given")
    loop.target = ast.Name(stand_in.id, ast.Store())
    return is_free


def _unroll(tree: ast.Module, node: Any) -> bool:
    [loop] = node.generators
    rounds = [Rename({loop.target.id: item}).visit(copy.deepcopy(node.elt)) for item in loop.iter.elts]
    return replace_node(tree, node, ast.List(rounds, ast.Load()))


def _is_short(node: Any) -> bool:
    loop = node.generators[0]
    is_plain = len(node.generators) == 1 and isinstance(loop.target, ast.Name) and not loop.ifs
    return is_plain and isinstance(loop.iter, ast.Tuple | ast.List) and len(loop.iter.elts) <= _FEW_ROUNDS


def hand_values_in(work: Work) -> None:
    """A loop is unrolled last, since each of its calls would then have to be edited by itself."""

    def made_first(_script: Script, _position: int, node: ast.AST) -> Iterator[Change]:
        if isinstance(node, ast.FunctionDef) and len(node.body) > 1 and isinstance(first := node.body[0], ast.Assign):
            yield from [_leave_to_the_caller] if isinstance(first.targets[0], ast.Name) and node.args.args else []

    def recorded(script: Script, _position: int, node: ast.AST) -> Iterator[Change]:
        if isinstance(node, ast.For | ast.ListComp | ast.GeneratorExp):
            positions = {id(own): place for place, own in enumerate(nodes_of(script))}
            for place, part in enumerate(ast.walk(node)):
                if not isinstance(part, ast.Name) and (values := work.trace(script).series.get(positions[id(part)])):
                    yield partial(_over_values, place=place, values=values)

    def short(_script: Script, _position: int, node: ast.AST) -> Iterator[Change]:
        yield from [_unroll] if isinstance(node, ast.ListComp | ast.GeneratorExp) and _is_short(node) else []

    def made_for_each(script: Script, _position: int, node: ast.AST) -> Iterator[Change]:
        body = node.body[:-1] if isinstance(node, ast.FunctionDef) else []
        for count, statement in reversed(list(enumerate(body, 1))):
            if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
                values = work.trace(script).series.get(nodes_of(script).index(statement.value))
                yield from [partial(_start_from_values, count=count, values=values)] if values else []

    for propose in (made_first, recorded, short, made_for_each):
        work.sweep(propose)
