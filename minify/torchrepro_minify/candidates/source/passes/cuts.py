"""The large cuts, each one probe for the whole file: what never ran, and what no compiled call depends on."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from torchrepro_minify.candidates.source.passes.work import Work
from torchrepro_minify.candidates.source.trees import blocks, defined_by, numbered, own_blocks
from torchrepro_minify.candidates.text import bound_names, used_names

Counts = dict[int, int]
"""How often each statement ran, by its `id`."""
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom, ast.Global, ast.Nonlocal)
_ALWAYS_KEPT = (ast.Return, ast.Global, ast.Nonlocal)


def _drop_unexecuted(tree: ast.Module, counts: Counts, in_uncalled: bool) -> None:
    """A method that is handed on or asked for stays, with no body."""
    uncalled = {id(n): n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef) and id(n.body[0]) not in counts}
    spared = set() if in_uncalled else {id(node) for function in uncalled.values() for node in ast.walk(function)}
    read = [node for node in ast.walk(tree) if id(node) in counts or isinstance(node, ast.Constant)]
    called = {id(node.func) for node in read if isinstance(node, ast.Call)}
    named = {getattr(node, "attr", None) or getattr(node, "value", None) for node in read if id(node) not in called}
    for node, name in list(blocks(tree)):
        kept = [s for s in getattr(node, name) if id(s) in counts or id(s) in spared]
        is_class = isinstance(node, ast.ClassDef) and in_uncalled
        setattr(node, name, [s for s in kept if not (is_class and id(s) in uncalled) or s.name in named])


def _only_way(node: ast.AST, counts: Counts) -> list[ast.stmt] | None:
    """What a branching statement came to, if it always went the same way."""
    if isinstance(node, ast.If) and not any(isinstance(part, ast.NamedExpr) for part in ast.walk(node.test)):
        return {counts.get(id(node)): node.body, 0: node.orelse}.get(counts.get(id(node.body[0]), 0))
    if isinstance(node, ast.Try) and not any(id(handler.body[0]) in counts for handler in node.handlers):
        return [*node.body, *node.orelse, *node.finalbody]
    return [] if isinstance(node, ast.Assert) else None


def _straighten(tree: ast.Module, counts: Counts) -> None:
    straight = {id(node) for node in ast.walk(tree) if id(node) in counts and _only_way(node, counts) is not None}
    ways = {id(node): _only_way(node, counts) or [] for node in ast.walk(tree) if id(node) in straight}

    def flat(block: list[ast.stmt]) -> list[ast.stmt]:
        return [inner for s in block for inner in (flat(ways[id(s)]) if id(s) in ways else [s])]

    for node, name in list(blocks(tree)):
        setattr(node, name, flat(getattr(node, name)))


def drop_unexecuted(work: Work) -> None:
    """At first with the tests that always went one way, and even in functions that never ran in eager.

    A branch on a tensor can be the fault, and a fake kernel or a backend is such a function.
    """
    script = work.search.best
    if not (ran := work.trace(script).counts):
        return

    def drop(tree: ast.Module, _node: ast.AST, is_straight: bool, in_uncalled: bool) -> bool:
        counts = {id(node): ran[position] for position, node in enumerate(numbered(tree)) if position in ran}
        if is_straight:
            called = [n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef) and id(n.body[0]) in counts]
            _straighten(tree, counts)
            for function in called:
                function.body.insert(0, begun := ast.Pass())
                counts[id(begun)] = 1
        _drop_unexecuted(tree, counts, in_uncalled)
        return True

    ways = ((True, True), (False, True), (False, False))
    work.search.first(script.edited(0, partial(drop, is_straight=a, in_uncalled=b)) for a, b in ways)


def _base_name(node: ast.AST) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", "")


def _changed_by(statement: ast.stmt) -> set[str]:
    """The variables that it binds, stores into or calls a method of."""
    names = {_base_name(node) for node in ast.walk(statement) if isinstance(getattr(node, "ctx", None), ast.Store)}
    call: Any = statement.value if isinstance(statement, ast.Expr) else None
    if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
        names.add(_base_name(call.args[0] if call.func.attr.startswith("__") and call.args else call.func))
    return names


def _header(statement: ast.stmt) -> list[ast.AST]:
    return [part for part in ast.iter_child_nodes(statement) if not isinstance(part, ast.stmt | ast.ExceptHandler)]


def _steps(owner: ast.AST, around: tuple[ast.stmt, ...] = ()) -> Iterator[tuple[ast.stmt, tuple[ast.stmt, ...]]]:
    """The statements of one scope, each with the compound ones that it stands in."""
    for statement in (s for name in own_blocks(owner) for s in getattr(owner, name)):
        yield statement, around
        if not isinstance(statement, _DEFINITIONS):
            yield from _steps(statement, (*around, statement))


def _read_by(statement: ast.stmt, around: tuple[ast.stmt, ...]) -> set[str]:
    is_whole = isinstance(statement, _DEFINITIONS) or not own_blocks(statement)
    read = [*([statement] if is_whole else _header(statement)), *(p for s in around for p in _header(s))]
    own = bound_names(statement) if isinstance(statement, _DEFINITIONS) else set()
    declared = (node.names for node in ast.walk(statement) if isinstance(node, ast.Global | ast.Nonlocal))
    return set().union(*(used_names(part) - own for part in read), *declared)


def _made_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, _DEFINITIONS):
        return defined_by(statement)
    return set() if own_blocks(statement) else _changed_by(statement)


def _slice(scope: ast.AST, roots: set[int]) -> None:
    """Keep the roots, the decorated definitions, and whatever leads to a variable that one of those reads."""
    steps = list(_steps(scope))
    makers = defaultdict(list)
    for step in steps:
        for name in _made_by(step[0]):
            makers[name].append(step)
    waiting = [
        (statement, around)
        for statement, around in steps
        if id(statement) in roots or isinstance(statement, _ALWAYS_KEPT) or getattr(statement, "decorator_list", None)
    ]
    kept: set[int] = set()
    while waiting:
        statement, around = waiting.pop()
        if id(statement) not in kept:
            kept.update(map(id, (statement, *around)))
            waiting += [step for name in _read_by(statement, around) for step in makers.pop(name, ())]
    for owner in (scope, *(s for s, _ in steps if id(s) in kept and not isinstance(s, _DEFINITIONS))):
        for name in own_blocks(owner):
            setattr(owner, name, [statement for statement in getattr(owner, name) if id(statement) in kept])


def slice_back(work: Work) -> None:
    """From the compiled calls, in each function that leads to one. The optimiser and the logging go that way."""
    script = work.search.best
    path, lines = work.path(script), script.text.split("\n")

    def cut(tree: ast.Module, _node: ast.AST) -> bool:
        roots = {id(n) for n in ast.walk(tree) if isinstance(n, ast.stmt) and lines[n.lineno - 1].strip() in path}
        scopes = [node for node in ast.walk(tree) if isinstance(node, ast.Module | ast.FunctionDef)]
        for scope in reversed(scopes):
            if any(id(statement) in roots for statement, _ in _steps(scope)):
                _slice(scope, roots)
        return bool(roots)

    work.search.attempt(script.edited(0, cut))
