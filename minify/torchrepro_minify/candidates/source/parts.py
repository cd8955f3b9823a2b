"""A top-level statement of a candidate. What is known of it is kept by its text, so an edit pays only for its own."""

import ast
import functools
import symtable
from collections.abc import Iterator
from dataclasses import dataclass

from torchrepro_minify.candidates.source.trees import blocks, is_constructor
from torchrepro_minify.candidates.text import bound_names, used_names
from torchrepro_minify.contract.parsing import parse

_LONG_LINE = 84
_HEAVIER: dict[type, int] = {ast.ClassDef: 4, ast.For: 8, ast.comprehension: 3}
_KEPT_PARTS = 2**15
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(frozen=True)
class Part:
    text: str
    kind: type[ast.stmt]
    nodes: int
    weight: float
    numbers: int
    """The sum of its integers."""
    binds: frozenset[str]
    needs: frozenset[str]
    """The globals that it reads."""
    members: frozenset[str]
    """The attributes that it may make."""
    own_members: frozenset[str]
    """Those that it reads of `self`."""
    is_optional: bool
    """It does nothing but bind its names."""


def weight(node: ast.AST) -> float:
    """About the number of things that a reader must follow. A literal is lighter than a name, which leads elsewhere."""
    if isinstance(node, ast.Constant):
        return 0.5
    if is_constructor(node):
        return 0.75
    if isinstance(node, ast.Global):
        return 1
    own = (
        3
        if isinstance(node, ast.stmt) and not isinstance(node, ast.Pass)
        else isinstance(node, ast.expr | ast.arg | ast.alias)
    )
    if isinstance(node, ast.Assign | ast.AugAssign | ast.Expr | ast.Return):  # A long one ships on several lines.
        own += 6 * (len(ast.unparse(getattr(node, "value", None) or ast.Constant(None))) // _LONG_LINE)
    return own + _HEAVIER.get(type(node), 0) + sum(map(weight, ast.iter_child_nodes(node)))


def _is_optional(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return not any("register" in (text := ast.unparse(d)) or "library" in text for d in statement.decorator_list)
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return all(alias.name != "*" for alias in statement.names)
    if isinstance(statement, ast.Assign) and all(isinstance(target, ast.Name) for target in statement.targets):
        return isinstance(statement.value, ast.Constant | ast.Name) or is_constructor(statement.value)
    return isinstance(statement, ast.Pass) or (
        isinstance(statement, ast.Expr) and type(statement.value) is ast.Constant
    )


def _symbols(table: symtable.SymbolTable) -> Iterator[tuple[symtable.SymbolTable, symtable.Symbol]]:
    yield from ((table, symbol) for symbol in table.get_symbols())
    for child in table.get_children():
        yield from _symbols(child)


def _globals(text: str, nodes: list[ast.AST]) -> tuple[frozenset[str], frozenset[str]]:
    """Those that it binds, and those that it reads."""
    top = symtable.symtable(text, "candidate", "exec")
    updated = {getattr(node.target, "id", "") for node in nodes if isinstance(node, ast.AugAssign)}
    binds, needs = set(), set()
    for table, symbol in _symbols(top):
        name, is_global = symbol.get_name(), table is top or symbol.is_declared_global()
        if is_global and (symbol.is_assigned() or symbol.is_imported()):
            binds.add(name)
        if (is_global or symbol.is_global()) and (symbol.is_referenced() or name in updated):
            needs.add(name)
    # In a class, `name = name` reads the global.
    copied = (s for n in nodes if isinstance(n, ast.ClassDef) for s in n.body if isinstance(s, ast.Assign))
    return frozenset(binds), frozenset(needs.union(*(used_names(s) & bound_names(s) for s in copied)))


def _members(nodes: list[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield node.attr
        elif isinstance(node, ast.ClassDef):
            yield from (name for part in node.body for name in bound_names(part) if name != "self")
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


@functools.lru_cache(_KEPT_PARTS)
def part_of(text: str) -> Part:
    """Raises SyntaxError or ValueError if it is no valid statement."""
    compile(text, "candidate", "exec", dont_inherit=True)
    [statement] = parse(text).body
    nodes = list(ast.walk(statement))
    read = (node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load))
    return Part(
        text,
        type(statement),
        len(nodes),
        weight(statement),
        sum(node.value for node in nodes if isinstance(node, ast.Constant) and type(node.value) is int),
        *_globals(text, nodes),
        frozenset(_members(nodes)),
        frozenset(node.attr for node in read if getattr(node.value, "id", "") == "self"),
        _is_optional(statement),
    )


def _drop_idle_declarations(node: ast.AST, stored: set[str]) -> None:
    """A `global` does something only in a function that assigns the name."""
    for name, value in ast.iter_fields(node):
        if isinstance(value, list):
            for declaration in (item for item in value if isinstance(item, ast.Global)):
                declaration.names = [own for own in declaration.names if own in stored]
            setattr(node, name, [item for item in value if not isinstance(item, ast.Global) or item.names])
    for child in ast.iter_child_nodes(node):
        _drop_idle_declarations(child, bound_names(child) if isinstance(child, _SCOPES) else stored)


def _drop_unused_locals(function: ast.FunctionDef) -> None:
    while True:
        declared = (node.names for node in ast.walk(function) if isinstance(node, ast.Global | ast.Nonlocal))
        used, changed = used_names(function).union(*declared), False
        used |= {getattr(node.target, "id", "") for node in ast.walk(function) if isinstance(node, ast.AugAssign)}
        for node, name in list(blocks(function)):
            if not isinstance(node, ast.ClassDef):
                block = getattr(node, name)
                kept = [s for s in block if not _is_optional(s) or bound_names(s) & used & _own_names(s)]
                changed |= len(kept) < len(block)
                setattr(node, name, kept)
        if not changed:
            return


def _own_names(statement: ast.stmt) -> set[str]:
    return {statement.name} if isinstance(statement, _SCOPES) else bound_names(statement)


def parts_from(statement: ast.stmt) -> list[Part]:
    """Without what its functions define and never use, and with `pass` just where a block needs it."""
    module = ast.Module([statement], [])
    for function in [node for node in ast.walk(module) if isinstance(node, ast.FunctionDef)]:
        _drop_unused_locals(function)
    _drop_idle_declarations(module, set())
    for node, name in list(blocks(module))[1:]:
        block = [inner for inner in getattr(node, name) if not isinstance(inner, ast.Pass)]
        is_needed = name == "body" or (name == "finalbody" and not getattr(node, "handlers", True))
        setattr(node, name, block or ([ast.Pass()] if is_needed else []))
    return [part_of(ast.unparse(ast.fix_missing_locations(own))) for own in module.body]
