"""Writes live objects as source: functions and classes by their text, instances by their attributes.

Only what ran is copied, so a class from a large library comes out as the few methods that the call needed.
"""

import ast
import enum
import functools
import inspect
import re
import types
from collections.abc import Mapping
from typing import Any

import torch

from ..internals.hooks import dynamos_wrapper
from .coverage import Coverage, is_copied, is_importable
from .foresight import foreseen
from .imports import imported
from .literals import NoLiteralError, literal
from .objects import Objects
from .sheet import Sheet
from .sources import (
    AsIfCompiling,
    Definition,
    Rebinder,
    definition_of,
    drop_unexecuted,
    local_names,
    spell_out_private_names,
    spell_out_super,
)

_KEPT_DECORATOR = re.compile(r"(contextlib\.)?contextmanager|(functools\.)?(lru_)?cache\b|torch\.(?!compile\b)")
"""Of those whose wrappers are not copied."""


class Copier:
    def __init__(self, coverage: Coverage | None, keeps_wrappers: bool = False, as_if_compiling: bool = False) -> None:
        """With no coverage, everything that is named is copied. Decorators seldom matter, and are left out at first."""
        self.sheet, self.coverage = Sheet(), coverage
        self._keeps_wrappers, self._as_if_compiling = keeps_wrappers, as_if_compiling
        self._objects = Objects(self)
        self._variables: dict[tuple[str, Any], str] = {}
        self._waiting: list[tuple[str, Any]] = []

    def take(self) -> list[str]:
        """The statements written since the last time. Objects met again afterwards get their changes written."""
        last = {}
        while self._waiting or self._objects.hooks:
            if self._waiting:
                target, value = self._waiting.pop(0)
                self.sheet.set(target, self.or_none(value, target.rpartition(".")[2]))
            else:
                target, function, decorator = self._objects.hooks.pop()
                last[target] = f"{decorator or ''}({self.or_none(function, 'hook')})"
        for target, text in last.items():
            self.sheet.set(target, text)
        self._objects.filled.clear()
        return self.sheet.take()

    def later(self, target: str, value: Any) -> None:
        """A function's globals are written after it. They may be instances or heirs of the class that it is in."""
        self._waiting.append((target, value))

    def or_none(self, value: Any, hint: str) -> str:
        try:
            return self.express(value, hint)
        except (NoLiteralError, RecursionError):
            return "None"

    def express(self, value: Any, hint: str = "value") -> str:
        try:
            return literal(value, lambda part: self.express(part, hint))
        except NoLiteralError:
            pass
        kind = type(value)
        if issubclass(kind, torch.nn.Module) and "_orig_mod" in vars(value).get("_modules", ()):
            return self.express(value._orig_mod, hint)
        if kind is types.FunctionType and self._keeps_wrappers and (wrapper := dynamos_wrapper(value)):
            return wrapper.format(self.express(value.__wrapped__, hint))
        if issubclass(kind, type) or kind is types.FunctionType or _wraps_a_function(value):
            return self.sheet.names.get(id(value)) or imported(self.sheet, value) or self._defined(value)
        if issubclass(kind, types.ModuleType) and is_importable(value.__name__):
            self.sheet.once(f"import {value.__name__}")
            return str(value.__name__)
        if kind is types.MethodType:
            return self._objects.method_text(value)
        if is_importable(kind.__module__) and callable(value) and (name := imported(self.sheet, value)):
            return name
        if kind is functools.partial:
            named = [f"{name}={self.express(part, name)}" for name, part in value.keywords.items()]
            return f"functools.partial({', '.join([*map(self.express, (value.func, *value.args)), *named])})"
        if issubclass(kind, enum.Enum):
            return f"{self.express(kind)}.{value.name}"
        if issubclass(kind, tuple) and hasattr(kind, "_fields"):
            return f"{self.express(kind)}({', '.join(map(self.express, value))})"
        if issubclass(kind, dict) and not is_importable(kind.__module__) and not self._objects.methods(kind):
            return self.express(dict(value), hint)
        return self._objects.instance_text(value, hint)

    def _defined(self, value: Any) -> str:
        if isinstance(value, type):
            if is_importable(value.__module__):
                raise NoLiteralError
            return self._objects.class_text(value)
        definition = self.definition(value)
        name = self.sheet.named(getattr(value, "__name__", "function").replace("<lambda>", "function"), value)
        if isinstance(definition, ast.Lambda):
            self.sheet.set(name, ast.unparse(definition))
        else:
            definition.name = name
            self.sheet.write(ast.unparse(definition))
        if self._keeps_wrappers and is_copied(value) and hasattr(value, "__wrapped__"):
            self.later(f"{name}.__wrapped__", value.__wrapped__)
        return name

    def _core(self, function: Any) -> Any:
        """The function whose text stands for this one."""
        if type(function) is not types.FunctionType and not _wraps_a_function(function):
            return None
        core = inspect.unwrap(function, stop=lambda own: self._keeps_wrappers and is_copied(own))
        core = getattr(core, "__func__", core)
        return core if is_copied(core) else None

    def has_run(self, function: Any) -> bool:
        if (core := self._core(function)) is None:
            return False
        code = core.__code__
        return self.coverage is None or (code.co_filename, code.co_firstlineno) in self.coverage.functions

    def foresee(self, function: Any) -> None:
        """Count it as run, with all that it may call."""
        if self.coverage and not self.has_run(function):
            for name, items in vars(foreseen([function])).items():
                getattr(self.coverage, name).update(items)

    def refresh(self, function: Any) -> None:
        """Write what has changed in the globals of a function that is copied already."""
        if self._core(function):
            self.definition(function)

    def definition(self, wrapped: Any, owner: type | None = None) -> Definition:
        """`owner` is the class in whose body it will stand."""
        if (function := self._core(wrapped)) is None:
            raise NoLiteralError
        code, definition = function.__code__, definition_of(function.__code__)
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        scope = function.__globals__ | {name: cell.cell_contents for name, cell in cells if "empty" not in repr(cell)}
        arguments = definition.args
        arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
        decorators = getattr(definition, "decorator_list", [])
        kept = [
            Rebinder(scope, self._bind_now, bool).visit(d) for d in decorators if _KEPT_DECORATOR.match(ast.unparse(d))
        ]
        decorators.clear()
        if scope.get("__class__", owner) is not owner and code.co_argcount:
            spell_out_super(definition, code.co_varnames[0])
        self.adopt(
            definition, scope, code, dict(zip(code.co_freevars, map(id, function.__closure__ or ()), strict=True))
        )
        decorators += kept
        named = function.__kwdefaults__ or {}
        arguments.defaults = [self._default(value) for value in function.__defaults__ or ()]
        arguments.kw_defaults = [self._default(named[a.arg]) if a.arg in named else None for a in arguments.kwonlyargs]
        return definition

    def _default(self, value: Any) -> ast.expr:
        return ast.parse(self.or_none(value, "default"), mode="eval").body

    def adopt(self, tree: ast.AST, scope: dict[str, Any], code: types.CodeType, cells: Mapping[str, int] = {}) -> None:
        """Cut what never ran of this part of `code`, and define at the top level each name that the rest uses.

        A variable keeps its name from call to call, whatever it then holds. `cells` tell one closure from another.
        """
        lines = self.coverage.lines if self.coverage else None

        def ran(line: int) -> bool:
            return lines is None or (code.co_filename, line) in lines

        drop_unexecuted(AsIfCompiling().visit(tree) if self._as_if_compiling else tree, ran)
        spell_out_private_names(tree, code)
        statements = (node for node in ast.walk(tree) if isinstance(node, ast.stmt) and not hasattr(node, "body"))
        spans = (range(node.lineno, (getattr(node, "end_lineno", 0) or 0) + 1) for node in statements)
        begun = {line for span in spans if any(map(ran, span)) for line in span}
        local = local_names(tree, code)
        visible = {name: value for name, value in scope.items() if name not in local}

        def bind(wish: str, value: Any) -> str:
            if visible.get(wish, self) is not value or isinstance(value, types.ModuleType) or wish == "__class__":
                return self.bind(wish, value)
            variable = wish, cells.get(wish, id(code)) if wish in code.co_freevars else scope.get("__name__")
            if variable not in self._variables:
                self._variables[variable] = self.sheet.fresh(wish, value if hasattr(value, "__dict__") else variable)
            self.later(self._variables[variable], value)
            return self._variables[variable]

        Rebinder(visible, bind, lambda node: node.lineno in begun or ran(node.lineno)).visit(tree)
        self.sheet.credit(code.co_filename, ast.unparse(ast.fix_missing_locations(tree)))

    def bind(self, wish: str, value: Any) -> str:
        """The name of a global."""
        if isinstance(value, types.ModuleType) and is_importable(value.__name__):
            name = self.sheet.fresh(wish, value)
            self.sheet.once(f"import {value.__name__}" + (f" as {name}" if name != value.__name__ else ""))
            return name
        if wish == "__class__":
            return self.express(value)
        self.later(name := self.sheet.fresh(wish, value), value)
        return name

    def _bind_now(self, wish: str, value: Any) -> str:
        """For a decorator."""
        return self.bind(wish, value) if isinstance(value, types.ModuleType) else self.express(value, wish)


def _wraps_a_function(value: Any) -> bool:
    """As the object that `functools.cache` makes does."""
    return is_importable(type(value).__module__) and "__wrapped__" in getattr(value, "__dict__", ()) and callable(value)
