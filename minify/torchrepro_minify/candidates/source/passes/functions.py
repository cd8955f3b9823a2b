"""Takes away indirection: unused parameters, functions with one caller, variables with one reader."""

import ast
import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

from torchrepro_minify.candidates.source.passes.work import Work
from torchrepro_minify.candidates.source.script import Change, Script
from torchrepro_minify.candidates.source.trees import is_constructor, replace_node, statement_of
from torchrepro_minify.candidates.text import bound_names, used_names
from torchrepro_minify.contract.parsing import parse

_MAX_INLINED = 70


def _callee(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def owner_of(tree: ast.Module, function: ast.FunctionDef) -> ast.ClassDef | None:
    return next((n for n in ast.walk(tree) if isinstance(n, ast.ClassDef) and function in n.body), None)


def _made_of(tree: ast.Module, name: str) -> set[str]:
    """Such as `torch.compile(name)`, and the variables that are given that."""
    nodes = list(ast.walk(tree))
    wrappers = {n for n in nodes if isinstance(n, ast.Call) and name in map(ast.unparse, n.args[:1])}
    variables = [n.targets[0] for n in nodes if isinstance(n, ast.Assign) and n.value in wrappers]
    return set(map(ast.unparse, [*wrappers, *variables]))


def callers_of(tree: ast.Module, function: ast.FunctionDef) -> list[ast.Call]:
    """By name. For a function that is only handed on, by what is made of it, or else by the number of arguments."""
    owner = owner_of(tree, function)
    name = owner.name if owner and function.name == "__init__" else function.name
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    if named := [call for call in calls if _callee(call) == name and "super" not in ast.unparse(call.func)]:
        return named
    made = set() if owner else _made_of(tree, name)
    if made and (wrapped := [call for call in calls if ast.unparse(call.func) in made]):
        return wrapped
    variables = {ast.unparse(n) for n in ast.walk(tree) if isinstance(getattr(n, "ctx", None), ast.Store)}
    variables |= {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    count = len(function.args.args) - bool(owner)
    indirect = [call for call in calls if isinstance(call.func, ast.Call) or ast.unparse(call.func) in variables]
    return [
        call for call in indirect if count - len(function.args.defaults) <= len(call.args) + len(call.keywords) <= count
    ]


def _drop_parameter(tree: ast.Module, function: ast.FunctionDef, index: int) -> bool:
    callers, arguments = callers_of(tree, function), function.args
    place, from_end = index - bool(owner_of(tree, function)), index - len(arguments.args)
    if place < 0:
        return False
    name = arguments.args.pop(index).arg
    if -from_end <= len(arguments.defaults):
        del arguments.defaults[from_end]
    for call in callers:
        del call.args[place : place + 1]
        call.keywords = [keyword for keyword in call.keywords if keyword.arg != name]
    return True


def _drop_optional(tree: ast.Module, function: ast.FunctionDef) -> bool:
    """The unused ones that are not positional."""
    used, arguments = used_names(function), function.args
    named = list(zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True))
    for call in callers_of(tree, function):
        unused = {parameter.arg for parameter, _ in named} - used
        call.keywords = [keyword for keyword in call.keywords if keyword.arg not in unused]
    arguments.kwonlyargs = [parameter for parameter, _ in named if parameter.arg in used]
    arguments.kw_defaults = [default for parameter, default in named if parameter.arg in used]
    arguments.vararg, arguments.kwarg = (
        p if p and p.arg in used else None for p in (arguments.vararg, arguments.kwarg)
    )
    return True


def _drop_annotations(_tree: ast.Module, function: ast.FunctionDef) -> bool:
    function.returns = None
    for parameter in ast.walk(function.args):
        if isinstance(parameter, ast.arg):
            parameter.annotation = None
    return True


def _drop_defaults(_tree: ast.Module, function: ast.FunctionDef) -> bool:
    function.args.defaults = []
    return True


def drop_parameters(work: Work) -> None:
    def propose(_script: Script, _position: int, node: ast.AST) -> Iterator[Change]:
        if isinstance(node, ast.FunctionDef):
            used, arguments = used_names(node), node.args
            unused = [i for i, parameter in enumerate(arguments.args) if parameter.arg not in used]
            yield from (partial(_drop_parameter, index=index) for index in reversed(unused))
            if any(own and own.arg not in used for own in (*arguments.kwonlyargs, arguments.vararg, arguments.kwarg)):
                yield _drop_optional
            if node.returns or any(getattr(parameter, "annotation", None) for parameter in ast.walk(arguments)):
                yield _drop_annotations
            yield from [_drop_defaults] if arguments.defaults else []

    work.sweep(propose)


class Rename(ast.NodeTransformer):
    def __init__(self, replacements: dict[str, ast.expr]) -> None:
        self._replacements = replacements

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return copy.deepcopy(self._replacements.get(node.id, node))


def bindings(function: ast.FunctionDef, call: ast.Call, receiver: ast.expr | None) -> dict[str, ast.expr] | None:
    names = [parameter.arg for parameter in function.args.args]
    given = dict(zip(reversed(names), reversed(function.args.defaults), strict=False))
    given |= dict(zip(names, [*filter(None, [receiver]), *call.args], strict=False))
    given |= {keyword.arg or "": keyword.value for keyword in call.keywords}
    return given if set(given) == set(names) and not any(isinstance(a, ast.Starred) for a in call.args) else None


def _inline(tree: ast.Module, function: ast.FunctionDef) -> bool:
    owner, callers = owner_of(tree, function), callers_of(tree, function)
    is_context = [ast.unparse(part).rpartition(".")[2] for part in function.decorator_list] == ["contextmanager"]
    if (
        len(callers) != 1
        or (function.decorator_list and not is_context)
        or (owner is None and _callee(callers[0]) != function.name)
    ):
        return False
    call = callers[0]
    statement = statement_of(tree, call)
    receiver = getattr(call.func, "value", None) if _callee(call) == function.name else call.func
    is_init = function.name == "__init__"
    if is_init:
        receiver = statement.targets[0] if isinstance(statement, ast.Assign) and statement.value is call else None
    if (given := bindings(function, call, receiver if owner else None)) is None:
        return False
    stored = {name for part in function.body for name in bound_names(part)}
    direct: dict[str, ast.expr] = {
        n: v for n, v in given.items() if n not in stored and isinstance(v, ast.Name | ast.Constant | ast.Attribute)
    }
    body = [parse(f"{name} = {ast.unparse(value)}").body[0] for name, value in given.items() if name not in direct]
    body += [Rename(direct).visit(part) for part in function.body if "super()" not in ast.unparse(part) or not is_init]
    replace_node(tree, function, [])
    if is_init:
        call.args, call.keywords = [], []
        return replace_node(tree, statement, [statement, *body])
    if is_context:
        pauses = [
            part for part in ast.walk(ast.Module(body, [])) if isinstance(getattr(part, "value", None), ast.Yield)
        ]
        block = ast.Module(body, [])
        return (
            isinstance(statement, ast.With)
            and len(pauses) == 1
            and replace_node(block, pauses[0], statement.body)
            and replace_node(tree, statement, block.body)
        )
    result = body.pop().value if isinstance(body[-1], ast.Return) else None  # type: ignore[attr-defined]
    replace_node(statement, call, result or ast.Constant(None))
    return replace_node(tree, statement, [*body, statement])


def _use_its_callee(tree: ast.Module, function: ast.FunctionDef) -> bool:
    """For a function that only hands its parameters on, and is itself handed on."""
    call, names = getattr(function.body[0], "value", None), [parameter.arg for parameter in function.args.args]
    if len(function.body) > 1 or not isinstance(call, ast.Call) or list(map(ast.unparse, call.args)) != names:
        return False
    Rename({function.name: call.func}).visit(tree)
    return replace_node(tree, function, [])


def inline_calls(work: Work) -> None:
    work.sweep(lambda _script, _position, node: [_inline, _use_its_callee] if isinstance(node, ast.FunctionDef) else [])


def _inline_variable(tree: ast.Module, assignment: ast.Assign) -> bool:
    name = ast.unparse(assignment.targets[0])
    scope = [n for n in ast.walk(tree) if isinstance(n, ast.Module | ast.FunctionDef) and assignment in ast.walk(n)][-1]
    uses = [node for node in ast.walk(scope) if isinstance(node, ast.Name) and node.id == name]
    readers = [node for node in uses if isinstance(node.ctx, ast.Load) and node not in ast.walk(assignment)]
    is_cheap = isinstance(assignment.value, ast.Constant | ast.Name)
    if not readers or (len(readers) > 1 and not is_cheap) or len(ast.unparse(assignment.value)) > _MAX_INLINED:
        return False
    functions = [node for node in ast.walk(scope) if isinstance(node, ast.FunctionDef) and node is not scope]
    if is_constructor(assignment.value) and any(readers[0] in ast.walk(function) for function in functions):
        return False  # Inside a compiled function, making a tensor would be one more op.
    for reader in readers:
        replace_node(tree, reader, copy.deepcopy(assignment.value))
    return replace_node(tree, assignment, [])


def _split_pairs(tree: ast.Module, assignment: Any) -> bool:
    """Those of `a, b = x, y` that nothing reads go, and the others are inlined."""
    pairs = zip(assignment.targets[0].elts, assignment.value.elts, strict=False)
    singles = [ast.Assign([target], value, lineno=assignment.lineno) for target, value in pairs]
    replace_node(tree, assignment, list(singles))
    for single in singles:
        if isinstance(single.targets[0], ast.Name):
            _inline_variable(tree, single)
    return True


def inline_variables(work: Work) -> None:
    def propose(_script: Script, _position: int, node: ast.AST) -> list[Change]:
        if isinstance(node, ast.Assign) and all(isinstance(side, ast.Tuple) for side in (node.targets[0], node.value)):
            return [_split_pairs]
        return [_inline_variable] if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name) else []

    work.sweep(propose)
