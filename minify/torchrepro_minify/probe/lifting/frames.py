"""Writes a running frame, or the statement that it is at, as a function `fn` and a call of it."""

import ast
import inspect
from types import FrameType
from typing import Any

import torch

from ...wire.records import Lift, LiftedCall
from ..printing.capture import ambient_contexts
from .copier import Copier
from .coverage import Coverage
from .literals import NoLiteralError
from .sources import definition_of, spell_out_super, statement_at


class _Parameters(ast.NodeTransformer):
    """Turns the local variables that a statement reads into parameters; `self.a.b` becomes `b`."""

    def __init__(self, local: dict[str, Any]) -> None:
        self._local = local
        self.values: dict[str, Any] = {}

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self._local and node.id != "__class__":
            self.values[node.id] = self._local[node.id]
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        base: ast.expr = node
        while isinstance(base, ast.Attribute):
            base = base.value
        if isinstance(base, ast.Name) and base.id == "self" and isinstance(node.ctx, ast.Load):
            try:
                owner = eval(ast.unparse(node.value), {}, dict(self._local))
                value = getattr(owner, node.attr)
            except Exception:
                return self.generic_visit(node)
            is_data = not inspect.isroutine(value) and not isinstance(owner, torch.Tensor)
            if is_data and node.attr not in self._local and self.values.setdefault(node.attr, value) is value:
                return ast.copy_location(ast.Name(node.attr, ast.Load()), node)
        return self.generic_visit(node)


def _leaving_its_class(tree: ast.AST, frame: FrameType) -> dict[str, Any]:
    """Returns what it then sees beside its own variables."""
    code = frame.f_code
    if code.co_argcount:
        spell_out_super(tree, code.co_varnames[0])
    return frame.f_globals | {name: frame.f_locals[name] for name in code.co_freevars if name in frame.f_locals}


def _of_a_statement(copier: Copier, frame: FrameType, line: int) -> tuple[str, dict[str, Any]]:
    statement = statement_at(frame.f_code.co_filename, line)
    scope, parameters = _leaving_its_class(statement, frame), _Parameters(frame.f_locals)
    holder = ast.Module([statement := parameters.visit(statement)], [])
    copier.adopt(holder, {k: v for k, v in scope.items() if k not in parameters.values}, frame.f_code)
    stored = sorted({n.id for n in ast.walk(statement) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)})
    body = ast.unparse(holder)
    if isinstance(statement, ast.For | ast.While):
        stored = [name for name in stored if name in parameters.values]
    if stored and isinstance(statement, ast.Assign | ast.AugAssign | ast.For | ast.While):
        body += f"\nreturn {', '.join(stored)}"
    return f"def fn({', '.join(parameters.values)}):\n    " + body.replace("\n", "\n    "), parameters.values


def _of_a_function(copier: Copier, frame: FrameType) -> tuple[str, dict[str, Any]]:
    definition = definition_of(frame.f_code)
    if not isinstance(definition, ast.FunctionDef):
        raise NoLiteralError
    names = inspect.getargvalues(frame)
    parameters = [*names.args, *filter(None, (names.varargs, names.keywords))]
    definition.name, definition.decorator_list = "fn", []
    definition.args = ast.arguments([], [ast.arg(name) for name in parameters], None, [], [], None, [])
    copier.adopt(definition, _leaving_its_class(definition, frame), frame.f_code)
    return ast.unparse(definition), {name: frame.f_locals[name] for name in parameters}


class Lifting:
    """The candidates of one place, without decorators and with them. Each gets a call for each call of the script."""

    def __init__(self, coverage: Coverage, as_if_compiling: bool) -> None:
        self._made: dict[Copier, Lift] = {
            Copier(coverage, choice, as_if_compiling): Lift("", []) for choice in (False, True)
        }

    def add(self, frame: FrameType, line: int) -> None:
        """With no line, it is the whole function."""
        for copier, lift in list(self._made.items()):
            try:
                function, given = _of_a_statement(copier, frame, line) if line else _of_a_function(copier, frame)
                arguments = [copier.or_none(value, name) for name, value in given.items()]
                call = LiftedCall(copier.take(), arguments, ambient_contexts())
                self._made[copier] = Lift(function, [*lift.calls, call], copier.sheet.borrowed)
            except Exception:  # Looking at an object runs its code, and an error here would end the script's call.
                del self._made[copier]

    @property
    def lifts(self) -> list[Lift]:
        return [lift for lift in self._made.values() if lift.calls]
