"""What a call may execute, going by names alone. For a real run, in which nothing may be called a second time."""

import functools
import inspect
import itertools
import types
from collections.abc import Iterator
from typing import Any

import torch

from .coverage import Coverage, is_importable

_MAX_OBJECTS, _MAX_ITEMS = 2000, 64
_CALLED_BY_TORCH = ("forward", "backward", "setup_context", "training")
_NOT_CALLED = ("__init__", "__new__", "__repr__", "__str__", "__init_subclass__", "__setattr__", "__getstate__")


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


class _Foresight:
    def __init__(self) -> None:
        self.coverage = Coverage(names=set(_CALLED_BY_TORCH))
        self.names = self.coverage.names

    def parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, types.MethodType):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, functools.partial):
            yield from (value.func, value.args, value.keywords)
        elif isinstance(value, types.FunctionType):
            yield from self._of_a_function(inspect.unwrap(value))
        elif isinstance(value, type):
            yield from self._members(value, is_made=True)
        elif isinstance(value, list | tuple | dict):
            yield from itertools.islice(value.values() if isinstance(value, dict) else value, _MAX_ITEMS)
        elif not isinstance(value, torch.Tensor):
            yield from self._members(type(value), is_made=False)
            is_library = is_importable(
                value.__name__ if isinstance(value, types.ModuleType) else type(value).__module__
            )
            own = {} if is_library else getattr(value, "__dict__", {})
            children = dict(value.named_children()) if isinstance(value, torch.nn.Module) else {}
            yield from (part for name, part in (own | children).items() if is_library or name in self.names)

    def _of_a_function(self, function: Any) -> Iterator[Any]:
        if not isinstance(function, types.FunctionType) or is_importable(function.__module__):
            return
        self.coverage.add_all_of(function.__code__)
        for code in _codes(function.__code__):
            yield from (function.__globals__[name] for name in code.co_names if name in function.__globals__)
        yield from (cell.cell_contents for cell in function.__closure__ or () if "empty" not in repr(cell))

    def _members(self, kind: type, is_made: bool) -> Iterator[Any]:
        for base in (base for base in kind.__mro__ if not is_importable(base.__module__)):
            for name, member in vars(base).items():
                is_special = name.startswith("__") and (name not in _NOT_CALLED or (is_made and name == "__init__"))
                function = getattr(member, "fget", None) or getattr(member, "__func__", member)
                if (is_special or name in self.names - {"__init__"}) and isinstance(function, types.FunctionType):
                    yield function


def foreseen(roots: list[Any]) -> Coverage:
    """A name that one function uses may be an attribute of any object, so all are visited until none is new."""
    sight, met, size = _Foresight(), {id(root): root for root in roots}, (0, 0)
    while size != (size := (len(met), len(sight.names))) and len(met) < _MAX_OBJECTS:
        met |= {id(part): part for value in list(met.values()) for part in sight.parts(value)}
    return sight.coverage
