"""Source text for what belongs to torch or the standard library, and so needs no copy."""

import contextlib
import copyreg
import functools
import inspect
import re
import sys
import threading
from collections.abc import Callable
from typing import Any

import torch

from ..printing.printer import public_name
from .coverage import is_copied, is_importable
from .literals import NoLiteralError
from .sheet import Sheet

_OF_THREADS = {type(getattr(threading, name)()): name for name in ("local", "Lock", "RLock")}
"""Their classes have no signatures."""


def _at(module: str | None, path: str) -> Any:
    return functools.reduce(
        lambda owner, name: getattr(owner, name, None), path.split("."), sys.modules.get(module or "")
    )


def _in_module(sheet: Sheet, module: str, path: str) -> str:
    if module == "builtins":
        return path
    sheet.once(f"import {module}")
    return f"{module}.{path}"


def imported(sheet: Sheet, value: Any) -> str | None:
    """For a class or a function."""
    if is_copied(value):
        return None
    if value is type(None):
        return "type(None)"
    if getattr(torch.nn, layer := getattr(value, "__name__", ""), ...) is value:
        return f"torch.nn.{layer}"
    owner = getattr(value, "__objclass__", None) or getattr(value, "__self__", None)
    if owner is not object and (name := public_name(value)):
        return re.sub(r"^F\.", "torch.nn.functional.", name)
    if isinstance(owner, type) and (holder := imported(sheet, owner)):
        return f"{holder}.{layer}"
    module, path = getattr(value, "__module__", None), getattr(value, "__qualname__", "<")
    if getattr(torch.func, path, None) is value:
        return f"torch.func.{path}"
    if is_importable(module) and _at(module, path) is value:
        return _in_module(sheet, str(module), path)
    return _by_identity(sheet, value, "types") if isinstance(value, type) else None


def _by_identity(sheet: Sheet, value: Any, module: str) -> str | None:
    names = [name for name, own in vars(sys.modules.get(module, object)).items() if own is value]
    return _in_module(sheet, module, min(names, key=lambda name: name.startswith("_"))) if names else None


def _a_new_one(sheet: Sheet, kind: type) -> str:
    """Without its state, for a class that needs no arguments."""
    if maker := _OF_THREADS.get(kind):
        return f"{_in_module(sheet, 'threading', maker)}()"
    with contextlib.suppress(TypeError, ValueError):
        if inspect.signature(kind).bind() and (name := imported(sheet, kind)):
            return f"{name}()"
    raise NoLiteralError


def made_anew(sheet: Sheet, value: Any, express: Callable[[Any], str]) -> str:
    """An instance of such a class: a constant of its module, or one that `pickle` would make with a single call."""
    if name := _by_identity(sheet, value, type(value).__module__):
        return name
    if type(value) is object:
        return "object()"
    try:
        reduced: Any = copyreg.dispatch_table.get(type(value), lambda own: own.__reduce_ex__(2))(value)
        maker, arguments, *rest = reduced
    except Exception:  # Any class may refuse, and in its own way.
        return _a_new_one(sheet, type(value))
    state, _, pairs = [*rest, None, None, None][:3]
    if state or not callable(maker) or maker is vars(copyreg)["__newobj__"]:
        return _a_new_one(sheet, type(value))
    given = [*arguments, *([dict(pairs)] if pairs else [])]
    return f"{express(maker)}({', '.join(map(express, given))})"
