"""Finds the syntax of running code, and fits it for a life outside its module."""

import ast
import copy
import functools
import importlib
import linecache
from collections.abc import Callable, Collection
from types import CodeType, ModuleType
from typing import Any

from .coverage import is_importable
from .literals import NoLiteralError

Definition = ast.FunctionDef | ast.Lambda


@functools.cache
def _tree(file: str) -> ast.Module:
    try:
        return ast.parse("".join(linecache.getlines(file)))
    except SyntaxError as error:
        raise NoLiteralError from error


@functools.cache
def _definitions(file: str) -> dict[tuple[str, int], Definition]:
    found: dict[tuple[str, int], Definition] = {}
    for node in ast.walk(_tree(file)):
        if isinstance(node, ast.FunctionDef):
            found[node.name, min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])] = node
        elif isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), node)
    return found


def definition_of(code: CodeType) -> Definition:
    """A copy of the function's definition, without its docstring and annotations."""
    if (found := _definitions(code.co_filename).get((code.co_name, code.co_firstlineno))) is None:
        raise NoLiteralError
    return _Bare().visit(copy.deepcopy(found))  # type: ignore[no-any-return]


class _Bare(ast.NodeTransformer):
    def visit_arg(self, node: ast.arg) -> ast.arg:
        node.annotation = None
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        if ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.copy_location(ast.Pass(), node)]
        return self.generic_visit(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        return node  # Its annotations may be its fields.

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        return ast.copy_location(ast.Assign([node.target], node.value) if node.value else ast.Pass(), node)


@functools.cache
def _statement(file: str, line: int) -> ast.stmt | None:
    statements = (node for node in ast.walk(_tree(file)) if isinstance(node, ast.stmt))
    covering = [node for node in statements if line in lines_of(node)]
    return max(covering, key=lambda node: (node.lineno, -node.col_offset), default=None)


def lines_of(node: ast.stmt) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def lines_at(file: str, line: int) -> range:
    """Of the innermost statement that covers the line."""
    return lines_of(found) if (found := _statement(file, line)) else range(line, line + 1)


def statement_at(file: str, line: int) -> ast.stmt:
    """A copy of the innermost statement that covers the line."""
    if (found := _statement(file, line)) is None:
        raise NoLiteralError
    return _Bare().visit(copy.deepcopy(found))  # type: ignore[no-any-return]


def drop_unexecuted(tree: ast.AST, ran: Callable[[int], bool]) -> None:
    """An inner function that never ran stays whole, since the compiler may be the one to call it."""
    is_generator = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(tree))

    def has_run(statement: ast.stmt) -> bool:
        return any(map(ran, lines_of(statement)))

    def prune(node: ast.AST) -> None:
        if isinstance(node, ast.FunctionDef) and node is not tree and not any(map(has_run, node.body)):
            return
        for name in ("body", "orelse"):
            if isinstance(block := getattr(node, name, None), list):
                kept = [s for s in block if has_run(s) or isinstance(s, ast.Global | ast.Nonlocal)]
                setattr(node, name, kept or ([ast.Pass(lineno=0)] if name == "body" else []))
        for child in ast.iter_child_nodes(node):
            prune(child)

    if not is_generator:  # Without its `yield`, it would be none.
        prune(tree)


class Rebinder(ast.NodeTransformer):
    """Finds what the names of a piece of code stand for, with those that it imports or reads off a library's module.

    `bind` is given a wish for a name and a value, and returns the name that the value has in the new file.
    """

    def __init__(
        self, scope: dict[str, Any], bind: Callable[[str, Any], str], is_wanted: Callable[[ast.expr], bool]
    ) -> None:
        self._scope, self._bind, self._is_wanted = dict(scope), bind, is_wanted
        self._names: dict[str, str] = {}

    def _imported(self, node: ast.Import | ast.ImportFrom, alias: ast.alias) -> tuple[str, Any]:
        if isinstance(node, ast.Import):
            module = importlib.import_module(alias.name)
            top = alias.name.partition(".")[0]
            return (alias.asname, module) if alias.asname else (top, importlib.import_module(top))
        module = __import__(node.module or "", self._scope, None, [alias.name], node.level)
        return alias.asname or alias.name, getattr(module, alias.name)

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> ast.stmt:
        is_plain = isinstance(node, ast.Import)
        if not getattr(node, "level", 0) and is_importable(getattr(node, "module", None)):
            return node
        foreign = [alias for alias in node.names if not (is_plain and is_importable(alias.name))]
        for alias in foreign:
            try:
                name, value = self._imported(node, alias)
                self._scope[name] = value
            except (ImportError, AttributeError):
                continue
        node.names = [alias for alias in node.names if alias not in foreign]
        return node if node.names else ast.Pass()

    visit_ImportFrom = visit_Import

    def _module_at(self, node: ast.expr) -> ModuleType | None:
        found = self._scope.get(node.id) if isinstance(node, ast.Name) else None
        if isinstance(node, ast.Attribute) and (outer := self._module_at(node.value)):
            found = getattr(outer, node.attr, None)
        return found if isinstance(found, ModuleType) and not is_importable(found.__name__) else None

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        module = self._module_at(node.value) if self._is_wanted(node) else None
        if module and hasattr(module, node.attr):
            return ast.copy_location(ast.Name(self._bind(node.attr, getattr(module, node.attr)), node.ctx), node)
        return self.generic_visit(node)

    def _name(self, name: str, is_wanted: bool) -> str:
        if name in self._scope and name not in self._names and is_wanted:
            self._names[name] = self._bind(name, self._scope[name])
        return self._names.get(name, name)

    def visit_Name(self, node: ast.Name) -> ast.Name:
        node.id = self._name(node.id, self._is_wanted(node))
        return node

    def visit_Nonlocal(self, node: ast.Nonlocal | ast.Global) -> ast.stmt:
        """The closure's variables now live at the top level."""
        if isinstance(node, ast.Nonlocal) and not set(node.names) <= set(self._scope):
            return node
        return ast.Global([self._name(name, True) for name in node.names])

    visit_Global = visit_Nonlocal


def spell_out_super(tree: ast.AST, receiver: str) -> None:
    """For code that leaves its class."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "super" and not node.args:
            node.args = [ast.copy_location(ast.Name(name, ast.Load()), node) for name in ("__class__", receiver)]


class AsIfCompiling(ast.NodeTransformer):
    """Takes the branches that Dynamo takes. The others often call native code, which cannot be copied."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
        is_the_question = name in ("is_compiling", "is_dynamo_compiling") and not node.args
        return ast.copy_location(ast.Constant(True), node) if is_the_question else self.generic_visit(node)


def spell_out_private_names(tree: ast.AST, code: CodeType) -> None:
    """`self.__name` has the name of its class in it, which may be another in the copy."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and node.attr.startswith("__") and not node.attr.endswith("__"):
            node.attr = next((name for name in code.co_names if name.endswith(node.attr)), node.attr)


def local_names(tree: ast.AST, code: CodeType) -> Collection[str]:
    """With those of its inner functions and comprehensions."""
    inner = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    return {*code.co_varnames, *code.co_cellvars} | (inner - set(code.co_names) - set(code.co_freevars))
