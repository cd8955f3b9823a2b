"""Writes a class as the methods that ran, and an instance as the attributes that they name."""

import ast
import dataclasses
import enum
import functools
import inspect
import textwrap
import types
from collections.abc import Iterator
from typing import Any, Protocol

import torch

from .coverage import Coverage, is_copied, is_importable
from .imports import made_anew
from .literals import NoLiteralError, literal, tensor_text
from .sheet import Sheet
from .sources import Definition

_MODULE_PLUMBING = frozenset(vars(torch.nn.Module()))
_CONSTANTS = (bool, int, float, str, type(None))
_BINDERS = {
    staticmethod: "staticmethod",
    classmethod: "classmethod",
    functools.cached_property: "functools.cached_property",
}
_OF_AN_AUTOGRAD_FUNCTION = ("backward", "setup_context")
"""Dynamo traces these in a call in which eager does not run them."""


class Writer(Protocol):
    sheet: Sheet
    coverage: Coverage | None

    def express(self, value: Any, hint: str = "value") -> str: ...
    def or_none(self, value: Any, hint: str) -> str: ...
    def has_run(self, function: Any) -> bool: ...
    def foresee(self, function: Any) -> None: ...
    def definition(self, function: Any, owner: type | None = None) -> Definition: ...
    def later(self, target: str, value: Any) -> None: ...


def _functions(name: str, member: Any) -> Iterator[tuple[Any, str | None]]:
    """Those of a class's member, each with the decorator that makes it that member."""
    if isinstance(member, property):
        yield from ((member.fget, "property"), (member.fset, f"{name}.setter"))
    elif type(member) in _BINDERS:
        yield getattr(member, "__func__", None) or member.func, _BINDERS[type(member)]
    else:
        yield member, None


def _is_data(member: Any) -> bool:
    """A function that can be imported counts, since it is only another name for one."""
    if isinstance(member, types.FunctionType):
        return not is_copied(inspect.unwrap(member)) and not member.__code__.co_filename.startswith("<")
    return not hasattr(type(member), "__get__") or (callable(member) and hasattr(member, "__objclass__"))


def _own_bases(kind: type) -> list[type]:
    return [base for base in kind.__mro__ if not is_importable(base.__module__)]


def _outside(kind: type) -> type:
    """The nearest base that can be imported, and that makes a difference."""
    bases = (base for base in kind.__mro__ if is_importable(base.__module__))
    return next(base for base in bases if base.__module__ not in ("abc", "typing"))


class Objects:
    def __init__(self, writer: Writer) -> None:
        self._writer, self._sheet = writer, writer.sheet
        self._ran: dict[type, dict[str, Any]] = {}
        self.hooks: list[tuple[str, Any, str | None]] = []
        """What runs when a class is made, with its decorator. It has done its work on the classes that are copied."""
        self.filled: set[int] = set()
        """The instances whose attributes are written as they are now."""

    def _is_named(self, attribute: str) -> bool:
        coverage = self._writer.coverage
        return attribute.isidentifier() and (coverage is None or attribute in coverage.names)

    def _own_methods(self, kind: type) -> dict[str, Any]:
        if kind not in self._ran:
            for name in _OF_AN_AUTOGRAD_FUNCTION if issubclass(kind, torch.autograd.Function) else ():
                self._writer.foresee(getattr(kind, name))
            self._ran[kind] = {
                name: member
                for name, member in vars(kind).items()
                if (name.startswith("__") or name == "forward" or self._is_named(name) or self._is_own(name, member))
                and any(self._writer.has_run(function) for function, _ in _functions(name, member))
            }
        return self._ran[kind]

    def _is_own(self, name: str, member: Any) -> bool:
        """One function may serve under many names, as a wrapper does. Then only the names that are used count."""
        cores = (inspect.unwrap(own) for own, _ in _functions(name, member) if isinstance(own, types.FunctionType))
        return any(is_copied(core) and core.__code__.co_name == name and self._writer.has_run(core) for core in cores)

    def methods(self, kind: type) -> set[str]:
        """Those that ran, of the class and of its bases that cannot be imported."""
        return {name for base in _own_bases(kind) for name in self._own_methods(base)}

    def _is_needed(self, base: type) -> bool:
        is_own = not is_importable(base.__module__)
        return is_own and bool(self.methods(base) or any(self._is_named(own.__name__) for own in _own_bases(base)))

    def _header(self, kind: type) -> list[str]:
        kept = [base for base in kind.__bases__ if self._is_needed(base)]
        outside, meta = _outside(kind), type(kind)
        bases = kept + [outside] * (outside is not object and not any(issubclass(base, outside) for base in kept))
        header = [self._writer.express(base) for base in bases]
        if self.methods(meta) and not any(type(base) is meta for base in kept):
            header.append(f"metaclass={self._writer.express(meta)}")
        return header

    def _method_texts(self, kind: type) -> Iterator[str]:
        for name, member in self._own_methods(kind).items():
            if name == "__init_subclass__" or (issubclass(kind, type) and name in ("__new__", "__init__")):
                self.hooks.append((f"{self._sheet.names[id(kind)]}.{name}", *next(_functions(name, member))))
                continue
            for function, decorator in _functions(name, member):
                if not (self._writer.has_run(function) or decorator == "property"):
                    continue
                try:
                    definition = self._writer.definition(function, kind)
                except NoLiteralError:
                    continue
                if isinstance(definition, ast.Lambda):
                    yield f"{name} = {decorator or ''}({ast.unparse(definition)})"
                else:
                    definition.name = name
                    yield f"@{decorator}\n" * bool(decorator) + ast.unparse(definition)

    def _only_named(self, kind: type) -> list[str]:
        """The methods that are handed on or asked for, and never called."""
        idle = [name for name in vars(kind) if not name.endswith("__") and name not in self._own_methods(kind)]
        members = {
            name: getattr(vars(kind)[name], "__func__", vars(kind)[name]) for name in filter(self._is_named, idle)
        }
        return [name for name, member in members.items() if is_copied(member) and not hasattr(_outside(kind), name)]

    def _attributes(self, kind: type) -> Iterator[tuple[str, Any]]:
        """Its own, and those of the bases that are left out."""
        copied = {own for base in kind.__bases__ if self._is_needed(base) for own in base.__mro__}
        for base in reversed([base for base in _own_bases(kind) if base not in copied]):
            for name, value in vars(base).items():
                is_data = _is_data(value) and not name.startswith(("_abc_", "__dataclass"))
                if is_data and self._is_named(name) and not (name.startswith("__") and hasattr(_outside(kind), name)):
                    yield name, value

    def class_text(self, kind: type) -> str:
        if issubclass(kind, enum.Enum):
            members = self._writer.express({item.name: item.value for item in kind})
            mixed = next((f", type={own.__name__}" for own in (str, int) if issubclass(kind, own)), "")
            self._sheet.set(name := self._sheet.named(kind.__name__, kind), f"enum.Enum({name!r}, {members}{mixed})")
            return name
        if issubclass(kind, tuple) and hasattr(kind, "_fields") and not self.methods(kind):
            name = self._sheet.named(kind.__name__, kind)
            self._sheet.set(name, f"collections.namedtuple({name!r}, {list(kind._fields)})")
            return name
        header = self._header(kind)
        if id(kind) in self._sheet.names:  # One of its bases has led here.
            return self._sheet.names[id(kind)]
        name = self._sheet.named(kind.__name__, kind)
        is_record = dataclasses.is_dataclass(kind) and "__init__" not in self._own_methods(kind)
        fields = [field.name for field in dataclasses.fields(kind)] if is_record else []  # type: ignore[arg-type]
        body = [*(f"{field}: object = None" for field in fields), *self._method_texts(kind)]
        body += [f"def {stub}(*args, **kwargs): pass" for stub in self._only_named(kind)]
        for attribute, value in dict(self._attributes(kind)).items():
            if type(value) in _CONSTANTS and attribute not in fields:
                body.append(f"{attribute} = {literal(value)}")
            elif attribute not in fields:
                self._writer.later(f"{name}.{attribute}", value)
        members = textwrap.indent("\n".join(body or ["pass"]), "    ")
        self._sheet.write("@dataclasses.dataclass\n" * is_record + f"class {name}({', '.join(header)}):\n{members}")
        if inspect.isabstract(_outside(kind)):
            self._sheet.write(f"{name}.__abstractmethods__ = frozenset()")
        return name

    def method_text(self, method: types.MethodType) -> str:
        """One that is only looked at, and never runs, must be there all the same."""
        function, name, coverage = method.__func__, method.__name__, self._writer.coverage
        if is_copied(function) and coverage:
            coverage.functions.add((function.__code__.co_filename, function.__code__.co_firstlineno))
        owner = self._writer.express(method.__self__, "obj")
        kind = method.__self__ if isinstance(method.__self__, type) else type(method.__self__)
        if not is_copied(function) or name in self.methods(kind):
            return f"{owner}.{name}"
        return f"types.MethodType({self._writer.express(function)}, {owner})"

    def _create(self, name: str, value: Any) -> None:
        kind, express = type(value), self._writer.express
        outside, methods = _outside(kind), self.methods(kind)
        runs_code = {"__init__", "__new__"} & methods or self.methods(type(kind)) or dataclasses.is_dataclass(kind)
        if isinstance(value, torch.Tensor):
            with torch._C.DisableTorchFunctionSubclass():
                plain = tensor_text(value.as_subclass(torch.Tensor))
            self._sheet.set(name, f"{plain}.as_subclass({express(kind)})")
        elif outside in (object, types.SimpleNamespace, types.ModuleType) and not self._is_needed(kind):
            self._sheet.set(name, "types.SimpleNamespace()")
        elif outside in (tuple, str, int, float, frozenset):
            self._sheet.set(name, f"{outside.__name__}.__new__({express(kind)}, {express(outside(value))})")
        elif runs_code or outside not in (object, torch.nn.Module):
            maker = "object" if issubclass(outside, torch.nn.Module) else express(outside)
            self._sheet.set(name, f"{maker}.__new__({express(kind)})")
            if isinstance(value, torch.nn.Module):
                self._sheet.write(f"torch.nn.Module.__init__({name})")
        else:
            self._sheet.set(name, f"{express(kind)}()")

    def instance_text(self, value: Any, hint: str) -> str:
        kind = type(value)
        is_bag = isinstance(value, types.ModuleType | types.SimpleNamespace) or kind.__name__ == "Namespace"
        is_torchs = kind.__module__.startswith("torch.") and hasattr(value, "__dict__")
        if isinstance(value, torch.Tensor) and (
            is_torchs or kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
        ):
            raise NoLiteralError
        if is_importable(kind.__module__) and not is_bag:
            if id(value) not in self._sheet.names:
                text = made_anew(self._sheet, value, self._writer.express)
                self._sheet.set(self._sheet.named(hint, value), text)
            return self._sheet.names[id(value)]
        if id(value) not in self._sheet.names:
            if not is_bag and (self._is_needed(kind) or _outside(kind) is not object):
                self._writer.express(kind)
            self._create(name := self._sheet.fresh("obj" if hint in ("self", "cls") else hint, value), value)
            self._sheet.names[id(value)] = name
        if id(value) not in self.filled:
            self.filled.add(id(value))
            self._fill(self._sheet.names[id(value)], value)
        return self._sheet.names[id(value)]

    def _state(self, value: Any) -> dict[str, Any]:
        slots = (
            name
            for base in _own_bases(type(value))
            for name, own in vars(base).items()
            if inspect.ismemberdescriptor(own)
        )
        state = {}
        for name in (*slots, "__dict__"):
            try:
                state[name] = object.__getattribute__(value, name)
            except AttributeError:
                continue
        state |= state.pop("__dict__", {})
        if not isinstance(value, torch.nn.Module):
            return state
        state = {key: part for key, part in state.items() if key not in _MODULE_PLUMBING and key != "forward"}
        state.update(value._parameters | value._buffers | value._modules)
        return state if value.training else state | {"training": False}

    def _fill(self, name: str, value: Any) -> None:
        kind, state = type(value), self._state(value)
        outside, methods = _outside(kind), self.methods(kind)
        reads_any = bool({"__getattr__", "__getitem__"} & methods) and not isinstance(value, torch.nn.Module)
        is_torchs = outside.__module__.startswith("torch.") and outside is not torch.nn.Module
        for attribute in (
            key for key in state if self._is_named(key) or ((reads_any or is_torchs) and key.isidentifier())
        ):
            text = self._writer.or_none(state[attribute], attribute)
            setter = "torch.nn.Module" if isinstance(value, torch.nn.Module) else "object"
            past_its_own = f"{setter}.__setattr__({name}, {attribute!r}, {text})"
            is_buffer = (
                isinstance(value, torch.nn.Module) and attribute in value._buffers and self._is_named("_buffers")
            )
            statement = f"{name}.register_buffer({attribute!r}, {text})" if is_buffer else None
            self._sheet.set(f"{name}.{attribute}", text, past_its_own if "__setattr__" in methods else statement)
        if isinstance(value, dict):
            for key, item in dict.items(value):
                place, text = self._writer.or_none(key, "key"), self._writer.or_none(item, "item")
                self._sheet.set(
                    f"{name}[{place}]", text, f"{self._writer.express(outside)}.__setitem__({name}, {place}, {text})"
                )
        elif isinstance(value, list):
            self._sheet.set(f"{name}[:]", self._writer.or_none(list.copy(value), "item"))
