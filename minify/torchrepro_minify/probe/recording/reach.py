"""The values that the caller of a compiled function can reach, each under a Python expression that names it."""

import dataclasses
import itertools
import sys
import types
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from ...wire.differences import RESULT, Site
from .. import FOLDER, is_ours

_MAX_DEPTH = 9
_NOT_THE_SCRIPT = (FOLDER, str(Path(torch.__file__).parent))
_NOT_THE_USERS = (*_NOT_THE_SCRIPT, str(Path(types.__file__).parent))
"""These may lie in the project's folder too, as may any package."""
_MODULE_PLUMBING = frozenset(vars(torch.nn.Module())) - {"training"} | {"_compiled_call_impl", "forward"}
_Parts = Iterator[tuple[str, Any]]


def _caller() -> Any:
    frame: Any = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_NOT_THE_SCRIPT):
        frame = frame.f_back
    return frame


def call_site() -> Site:
    frame = _caller()
    positions = getattr(frame.f_code, "co_positions", lambda: ())()
    line, last_line, *columns = next(itertools.islice(positions, frame.f_lasti // 2, None), (None,) * 4)
    return Site(frame.f_code.co_filename, line or frame.f_lineno or 0, last_line or frame.f_lineno or 0, *columns)


def roots_at_call(function: Any, result: Any) -> dict[str, Any]:
    frame = _caller()
    roots = [(RESULT, result), *frame.f_locals.items(), *frame.f_globals.items()]
    if isinstance(function, types.FunctionType) and not is_ours(function.__code__.co_filename):
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        roots += [(name, cell.cell_contents) for name, cell in cells if "empty" not in repr(cell)]
        roots += [item for item in function.__globals__.items() if item[0] in function.__code__.co_names]
    return dict(reversed(roots))


def is_plain_value(value: Any) -> bool:
    return value is None or type(value) in (bool, int, float, str)


class Reach:
    def __init__(self, project: str, most_items: int) -> None:
        """Objects of the classes defined under `project` are opened, and of a container its last `most_items`."""
        self._project, self._most = project, most_items

    def walk(self, roots: dict[str, Any]) -> _Parts:
        """Breadth first, so that a value's first name is its shortest."""
        names = [name for name in roots if name.isidentifier() and not name.startswith("__")]
        queue = deque((name, roots[name], 0) for name in sorted(names, key=lambda name: (name != RESULT, name)))
        seen: set[int] = set()
        while queue:
            path, value, depth = queue.popleft()
            yield path, value
            if depth < _MAX_DEPTH and not is_plain_value(value) and id(value) not in seen:
                # What the call returns may also be state, which must stand under its own name as well.
                if RESULT not in path:
                    seen.add(id(value))
                queue.extend((inner, part, depth + 1) for inner, part in self._parts(path, value))

    def _parts(self, path: str, value: Any) -> _Parts:
        if isinstance(value, torch.Tensor):
            yield f"{path}.requires_grad", value.requires_grad
            if value.requires_grad and value.is_leaf:
                yield f"{path}.grad", value.grad
        elif isinstance(value, dict):
            yield f"len({path})", len(value)
            keys = [key for key in itertools.islice(dict.keys(value), self._most) if type(key) in (int, str)]
            if len(keys) == len(value):
                yield f"repr(list({path}))", repr(list(value))
            yield from ((f"{path}[{key!r}]", dict.__getitem__(value, key)) for key in keys)
        elif isinstance(value, list | tuple | deque | set):
            yield f"len({path})", len(value)
            if not isinstance(value, set):
                yield from ((f"{path}[{i}]", value[i]) for i in range(max(0, len(value) - self._most), len(value)))
        elif isinstance(value, torch.nn.Module):
            yield from self._module_parts(path, value)
        elif self._is_the_users(value):
            state = {name: part for name, part in getattr(value, "__dict__", {}).items() if not name.startswith("__")}
            yield f"repr(sorted(vars({path})))", repr(sorted(state))
            yield from ((f"{path}.{name}", part) for name, part in state.items())

    def _module_parts(self, path: str, module: Any) -> _Parts:
        own = {name: part for name, part in vars(module).items() if name not in _MODULE_PLUMBING}
        held = [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]
        for name, part in [*held, *module.named_children(), *own.items()]:
            if name == "_orig_mod":
                yield path, part
            elif not name.startswith("_") or name not in own or self._is_the_users(module):
                yield (f"{path}.{name}" if name.isidentifier() else f"getattr({path}, {name!r})"), part

    def _is_the_users(self, value: Any) -> bool:
        if isinstance(value, types.ModuleType | types.FunctionType):
            return False
        kind = value if isinstance(value, type) else type(value)
        file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
        plain = isinstance(value, types.SimpleNamespace) or (dataclasses.is_dataclass(value) and kind is not value)
        is_own = file.startswith(self._project) and not file.startswith(_NOT_THE_USERS) and "-packages/" not in file
        return plain or is_own or (kind.__module__ == "__main__" and not file)
