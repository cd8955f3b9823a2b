"""The few ways in which the source route reaches into a syntax tree."""

import ast
from collections.abc import Iterator

from torchrepro_minify.candidates.text import bound_names, used_names

_CONSTRUCTORS = ("torch.randn", "torch.rand", "torch.randint", "torch.tensor", "torch.ones", "torch.zeros")
_BLOCKS = ("body", "orelse", "finalbody")


def is_constructor(node: ast.AST) -> bool:
    """A tensor made of literals alone, which is what a recorded value looks like."""
    return isinstance(node, ast.Call) and _dotted(node.func) in _CONSTRUCTORS and used_names(node) == {"torch"}


def _dotted(node: ast.expr) -> str:
    return (
        f"{node.value.id}.{node.attr}" if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) else ""
    )


def numbered(tree: ast.Module) -> list[ast.AST]:
    """A node's *position* is its index here: the module, and then each top-level statement with all that it holds."""
    return [tree, *(node for statement in tree.body for node in ast.walk(statement))]


def own_blocks(node: ast.AST) -> list[str]:
    """The fields that are lists of statements."""
    return [name for name in _BLOCKS if isinstance(getattr(node, name, None), list)]


def blocks(tree: ast.AST) -> Iterator[tuple[ast.AST, str]]:
    """Each list of statements, outermost first, as its owner and the name of its field."""
    for node in ast.walk(tree):
        yield from ((node, name) for name in own_blocks(node))


def statement_of(tree: ast.Module, call: ast.Call) -> ast.stmt:
    return [node for node in ast.walk(tree) if isinstance(node, ast.stmt) and call in ast.walk(node)][-1]


def defined_by(statement: ast.stmt) -> set[str]:
    """Of a function or a class, only its own name."""
    return {statement.name} if isinstance(statement, ast.FunctionDef | ast.ClassDef) else bound_names(statement)


def replace_node(tree: ast.AST, old: ast.AST, new: ast.AST | list[ast.stmt]) -> bool:
    for parent in ast.walk(tree):
        for name, value in ast.iter_fields(parent):
            if value is old:
                setattr(parent, name, new)
                return True
            if isinstance(value, list) and any(item is old for item in value):
                position = next(i for i, item in enumerate(value) if item is old)
                value[position : position + 1] = new if isinstance(new, list) else [new]
                return True
    return False


def lines_of(statements: list[ast.stmt]) -> list[str]:
    return [ast.unparse(ast.fix_missing_locations(statement)) for statement in statements]
