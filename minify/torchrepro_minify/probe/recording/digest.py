"""Summarises what a compiled call returns and changes, so that two runs of a script can be compared.

Each value stands under a Python expression that names it where the call is made. `RESULT` is the call's result.
"""

import dataclasses
import itertools
import random
import sys
import types
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from .internals.graphs import is_plain_tensor
from .journal import Journal
from .plan import RANDOM, RESULT

_FIRST_CALLS = 120
_MAX_PATHS, _MAX_DEPTH, _MAX_ITEMS, _SAMPLE = 1500, 9, 64, 4096
_NOT_THE_SCRIPT = (str(Path(__file__).parent), str(Path(torch.__file__).parent))
_MODULE_PLUMBING = frozenset(vars(torch.nn.Module())) - {"training"} | {"_compiled_call_impl", "forward"}
Digest = dict[str, Any]


def _summary(tensor: Any) -> list[Any]:
    """Type, then the sums of a sample: of magnitudes, plain, and weighted by position."""
    kind = f"{tensor.dtype} {tuple(tensor.shape)}"
    if not is_plain_tensor(tensor) or tensor.numel() == 0:
        return [kind, 0.0, 0.0, 0.0]
    values = tensor.detach()
    while values.numel() > 256 * _SAMPLE and len(values) > 1:
        values = values[: len(values) // 2]
    values = values.flatten()[:: max(1, values.numel() // _SAMPLE)].cpu()
    values = (values.abs() if values.is_complex() else values).double().nan_to_num(12345.0, 1e30, -1e30)
    weights = torch.arange(len(values), dtype=torch.float64, device="cpu").cos()
    return [kind, values.abs().sum().item(), values.sum().item(), (values * weights).sum().item()]


def _random_streams() -> int:
    numpy = sys.modules.get("numpy")
    states = [random.getstate()[1], tuple(torch.get_rng_state().tolist())]
    return hash((*states, numpy.random.get_state()[2] if numpy else 0))


def _caller() -> Any:
    frame: Any = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_NOT_THE_SCRIPT):
        frame = frame.f_back
    return frame


def _site(frame: Any) -> list[Any]:
    """File, first line, last line, first column and last column of the call."""
    positions = getattr(frame.f_code, "co_positions", lambda: ())()
    unknown = (frame.f_lineno, frame.f_lineno, None, None)
    return [frame.f_code.co_filename, *next(itertools.islice(positions, frame.f_lasti // 2, None), unknown)]


class Digester:
    def __init__(self, root: str, journal: Journal) -> None:
        self._root, self._journal = root, journal

    def before(self, call: int, function: Any) -> Digest | None:
        # Which calls are digested depends on their number alone, so that two runs choose the same ones.
        return self._digest(function, None) if call <= _FIRST_CALLS or call % (call // 8) == 0 else None

    def after(self, call: int, event: str, before: Digest, function: Any, result: Any) -> None:
        after = self._digest(function, result)
        changed = {path: value for path, value in after.items() if before.get(path, ...) != value}
        self._journal.write("digest", call=call, event=event, site=_site(_caller()), before=before, changed=changed)

    def _digest(self, function: Any, result: Any) -> Digest:
        frame = _caller()
        roots = [(RESULT, result), *frame.f_locals.items(), *frame.f_globals.items()]
        if isinstance(function, types.FunctionType):
            cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
            roots += [(name, cell.cell_contents) for name, cell in cells if "empty" not in repr(cell)]
            roots += [item for item in function.__globals__.items() if item[0] in function.__code__.co_names]
        digest: Digest = {RANDOM: _random_streams()}
        seen: set[int] = set()
        named = {name: value for name, value in reversed(roots) if name.isidentifier() and not name.startswith("__")}
        queue = deque((name, named[name], 0) for name in sorted(named, key=lambda name: (name != RESULT, name)))
        while queue and len(digest) < _MAX_PATHS:
            path, value, depth = queue.popleft()
            if value is None or type(value) in (bool, int, float, str):
                digest[path] = value[:200] if isinstance(value, str) else value
                continue
            if isinstance(value, torch.Tensor):
                digest[path] = _summary(value)
            if depth < _MAX_DEPTH and id(value) not in seen:
                # What the call returns may also be state, which must stand under its own name as well.
                if not path.startswith(RESULT):
                    seen.add(id(value))
                queue.extend((inner, part, depth + 1) for inner, part in self._parts(path, value))
        return digest

    def _parts(self, path: str, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, torch.Tensor):
            yield f"{path}.requires_grad", value.requires_grad
            if value.requires_grad and value.is_leaf:
                yield f"{path}.grad", value.grad
        elif isinstance(value, Mapping) and isinstance(value, dict):
            yield f"len({path})", len(value)
            keys = [key for key in itertools.islice(dict.keys(value), _MAX_ITEMS) if type(key) in (int, str)]
            if len(keys) == len(value):
                yield f"repr(list({path}))", repr(list(value))
            yield from ((f"{path}[{key!r}]", dict.__getitem__(value, key)) for key in keys)
        elif isinstance(value, list | tuple | deque | set):
            yield f"len({path})", len(value)
            if not isinstance(value, set):
                yield from ((f"{path}[{i}]", value[i]) for i in range(max(0, len(value) - _MAX_ITEMS), len(value)))
        elif isinstance(value, torch.nn.Module):
            yield from self._module_parts(path, value)
        elif self._is_the_users(value):
            state = {name: part for name, part in getattr(value, "__dict__", {}).items() if not name.startswith("__")}
            yield f"repr(sorted(vars({path})))", repr(sorted(state))
            yield from ((f"{path}.{name}", part) for name, part in state.items())

    def _module_parts(self, path: str, module: Any) -> Iterator[tuple[str, Any]]:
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
        return plain or file.startswith(self._root)
