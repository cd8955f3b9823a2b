"""Summarises what a script's calls return and change, and what it prints, so that two runs can be compared."""

import math
import random
import re
import sys
from collections.abc import Callable
from time import perf_counter
from typing import Any

import torch

from ...wire.differences import BACKENDS_OWN, RAISED, RANDOM, RESULT, Site
from ...wire.records import Digest, Noted, Printed
from ..internals import devices
from ..internals.graphs import is_plain_tensor
from ..internals.hooks import hide_from_dynamo
from ..journal import Journal
from ..numerics.facts import type_name
from .reach import Reach, call_site, is_plain_value, roots_at_call

_FULL_CALLS, _BRIEF_CALLS = 120, 5000
_MAX_PATHS, _MAX_ITEMS, _SAMPLE, _MAX_PRINTED = 1500, 64, 4096, 2**20
_Summaries = dict[str, Any]


def _summary(tensor: Any) -> list[Any]:
    """Type, then the sums of a sample: of magnitudes, plain, and weighted by position."""
    kind = f"{tensor.dtype} {'nested' if tensor.is_nested else tuple(tensor.shape)}"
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
    return hash((*states, devices.numbers_drawn(), numpy.random.get_state()[2] if numpy else 0))


def _names_in(code: Any) -> set[str]:
    inner = (name for constant in code.co_consts if hasattr(constant, "co_names") for name in _names_in(constant))
    return {*code.co_names, *code.co_freevars, *inner}


class _Tee:
    def __init__(self, stream: Any, written: list[tuple[str, int, str]]) -> None:
        self._stream, self._written = stream, written

    @hide_from_dynamo
    def write(self, text: str) -> Any:
        if not torch.compiler.is_dynamo_compiling():  # Dynamo must meet what it would in the real stream.
            frame = sys._getframe(1)
            self._written.append((frame.f_code.co_filename, frame.f_lineno, text))
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class Digester:
    def __init__(self, root: str, journal: Journal, seconds: float | None = None) -> None:
        self._reach, self._journal = Reach(root, _MAX_ITEMS), journal
        self._seconds = math.inf if seconds is None else seconds
        self._backends: list[Any] = []
        self._backends_names: set[str] = set()
        self._written: list[tuple[str, int, str]] = []
        self._room = _MAX_PRINTED
        sys.stdout = _Tee(sys.stdout, self._written)

    def know_backend(self, backend: Any) -> None:
        """A backend may count its graphs, or keep them, and the eager run never calls it."""
        if callable(backend):
            self._backends.append(getattr(backend, "__self__", backend))
            if code := getattr(backend, "__code__", None) or getattr(type(backend).__call__, "__code__", None):
                self._backends_names |= _names_in(code)

    def unheard(self, proceed: Callable[[], Any]) -> Any:
        """What the compiler or a backend prints is not the script's output."""
        length = len(self._written)
        try:
            return proceed()
        finally:
            del self._written[length:]

    def flush_printed(self, call: int) -> None:
        line = ""
        for position, (file, number, text) in enumerate(self._written, 1):
            line += text
            if (text.endswith("\n") or position == len(self._written)) and self._room > 0:
                self._room -= len(line) + 100
                self._journal.write(Printed(call, Site(file, number, number, None, None), line))
                line = ""
        self._written.clear()

    def before(self, call: int, function: Any) -> _Summaries:
        # Which calls are digested in full depends on their number alone, so that two runs choose the same ones.
        is_full = call <= _FULL_CALLS or call % (call // 8) == 0
        return self._digest(roots_at_call(function, None)) if is_full else {}

    def after(self, call: int, event: str, before: _Summaries, function: Any, result: Any, raised: str = "") -> None:
        if self._seconds > 0 and (before or (call <= _BRIEF_CALLS and event == "call")):
            after = self._digest(roots_at_call(function, result) if before else {RESULT: result}) | {RAISED: raised}
            changed = {path: value for path, value in after.items() if before.get(path, ...) != value}
            self._journal.write(Digest(call, event, call_site(), before, changed))

    def at_the_end(self, call: int, script_globals: dict[str, Any]) -> None:
        site = Site(str(script_globals.get("__file__", "")), 0, 0, None, None)
        self._journal.write(Digest(call, "end", site, {}, self._digest(script_globals)))

    def _digest(self, roots: dict[str, Any]) -> _Summaries:
        if self._seconds <= 0:
            return {}
        started, digest = perf_counter(), self._summaries(roots)
        self._seconds -= perf_counter() - started
        if self._seconds <= 0:
            self._journal.write(Noted("undigested"))
        return digest

    def _summaries(self, roots: dict[str, Any]) -> _Summaries:
        digest: _Summaries = {RANDOM: _random_streams()}
        theirs = self._backends_names | {name for name in roots if any(roots[name] is b for b in self._backends)}
        for path, value in self._reach.walk(roots):
            if len(digest) >= _MAX_PATHS:
                break
            if path.startswith(RESULT) and not path.endswith((".grad", ".requires_grad")):
                digest[f"type({path}).__name__"] = type_name(value)
            if isinstance(value, torch.Tensor):
                if not (is_plain_tensor(value) and devices.is_overwritten(value)):
                    digest[path] = _summary(value)
            elif type(value).__module__ == "numpy" and getattr(getattr(value, "dtype", None), "kind", "O") in "fib":
                digest[f"torch.as_tensor({path})"] = _summary(torch.tensor(value.copy(), device="cpu"))
            elif is_plain_value(value):
                root = re.findall(r"(\w+)\b(?!\()", path)[0]
                digest[f"{BACKENDS_OWN}{path}" if root in theirs else path] = (
                    value[:200] if type(value) is str else value
                )
        return digest
