"""Finds the syntax of running code."""

import ast
import copy
import functools
import linecache
from types import CodeType

from .literals import NoLiteralError

Definition = ast.FunctionDef | ast.Lambda


@functools.cache
def _tree(file: str) -> ast.Module:
    try:
        return ast.parse("".join(linecache.getlines(file)))
    except SyntaxError as error:
        raise NoLiteralError from error


def definition_of(code: CodeType) -> Definition:
    """A copy of the function's definition, without its docstring and annotations."""
    for node in ast.walk(_tree(code.co_filename)):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            if min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)]) == code.co_firstlineno:
                return _bare(copy.deepcopy(node))
        elif isinstance(node, ast.Lambda) and (code.co_name, code.co_firstlineno) == ("<lambda>", node.lineno):
            return copy.deepcopy(node)
    raise NoLiteralError


def _bare(function: ast.FunctionDef) -> ast.FunctionDef:
    for node in ast.walk(function):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
            if ast.get_docstring(node) is not None:
                node.body = node.body[1:] or [ast.Pass()]
    return function


def statement_at(file: str, line: int) -> ast.stmt:
    """A copy of the innermost statement that covers the line."""
    covering = [
        node
        for node in ast.walk(_tree(file))
        if isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or node.lineno)
    ]
    if not covering:
        raise NoLiteralError
    return copy.deepcopy(max(covering, key=lambda node: (node.lineno, -node.col_offset)))
