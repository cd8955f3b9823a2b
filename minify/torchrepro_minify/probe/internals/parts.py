"""Tells which parts of the compiler a compilation uses, and the function in torch that each one is."""

import contextlib
import functools
import inspect
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType
from typing import Any

import torch
from torch._inductor import graph, lowering, pattern_matcher
from torch._inductor.codegen.common import CSEProxy
from torch._inductor.virtualized import OpsWrapper, V
from torch.fx.experimental import proxy_tensor
from torch.fx.passes.graph_transform_observer import GraphTransformObserver

from ...wire.records import Frame, Used

Note = Callable[[Used], None]
_TORCH = Path(torch.__file__).parent
_DECOMPOSING = tuple(str(_TORCH / place) for place in ("_decomp/", "_refs/", "_inductor/decomposition.py"))
_PYTHON_KEYS = (torch._C.DispatchKey.CompositeImplicitAutograd, torch._C.DispatchKey.Autograd)


def _place(code: CodeType | None) -> Frame | None:
    return code and Frame(code.co_filename, code.co_firstlineno, getattr(code, "co_qualname", code.co_name))


def _code_of(function: Any) -> CodeType | None:
    """Beneath its decorators, some of which only hold it in a closure."""
    while True:
        function = inspect.unwrap(getattr(function, "__func__", getattr(function, "func", function)))
        held = inspect.getclosurevars(function).nonlocals if inspect.isfunction(function) else {}
        if not (inner := held.get("func") or held.get("search_fn")):
            return getattr(function, "__code__", None)
        function = inner


def _has_an_eager_kernel(op: Any) -> bool:
    """Inductor's own primitives only pretend to: they draw without the seed that the backward pass relies on."""
    is_torchs = isinstance(op, torch._ops.OpOverload) and op.namespace in ("aten", "prims")
    return is_torchs and not op.__name__.startswith("inductor_")


def _commonness(op: Any) -> int:
    """An op that every model is full of is the last to suspect, and the costliest to take away."""
    is_core = torch.Tag.core in op.tags or op.namespace != "aten"
    return int(4 * op.is_view + 2 * (torch.Tag.pointwise in op.tags) + is_core)


@functools.cache
def _backward_of(op: Any) -> str:
    """Of an op that returns what it saves. ATen names the two alike, as `native_layer_norm_backward` shows."""
    own = f"{op.overloadpacket.__name__.lstrip('_')}_"
    stems = {name: name.partition("backward")[0].lstrip("_") for name in torch.ops.aten if name.endswith("_backward")}
    fitting = [name for name, stem in stems.items() if stem and own.startswith(stem) and "backward" not in own]
    name = max(fitting, key=len, default="") if len(op._schema.returns) > 1 else ""
    return f"aten.{name}.default" if name and hasattr(getattr(torch.ops.aten, name), "default") else ""


class _Decompositions:
    """One that only hands its arguments on is named by the function that makes most of its ops."""

    def __init__(self, note: Note) -> None:
        self._note = note
        self._makers: list[Counter[CodeType]] = []

    @contextlib.contextmanager
    def applying(self, kind: Any, op: Any, function: Any) -> Iterator[None]:
        self._makers.append(makers := Counter[CodeType]())
        try:
            yield
        finally:
            self._makers.pop()
            code = max(makers, key=makers.__getitem__, default=_code_of(function))
            # One that is used inside another is the narrower of the two.
            self._note(Used(kind, str(op), _place(code), _commonness(op) - 8 * len(self._makers), _backward_of(op)))

    def count_an_op(self) -> None:
        frame: Any = sys._getframe(2)
        while self._makers and frame and frame.f_code.co_filename != __file__:
            if frame.f_code.co_filename.startswith(_DECOMPOSING) and not frame.f_code.co_flags & inspect.CO_NESTED:
                self._makers[-1][frame.f_code] += 1
                return
            frame = frame.f_back


def _watch_decompositions(note: Note) -> None:
    decompositions, real = _Decompositions(note), proxy_tensor.maybe_handle_decomp

    def decompose(mode: Any, op: Any, *args: Any) -> Any:
        decompositions.count_an_op()
        table = mode.decomposition_table if hasattr(mode, "decomposition_table") else {}
        if (function := table.get(op)) is None or not _has_an_eager_kernel(op):
            return real(mode, op, *args)
        with decompositions.applying("decomposition", op, function):
            return real(mode, op, *args)

    def python_kernel(op: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
        with decompositions.applying("python kernel", op, function):
            return function(*args, **kwargs)

    proxy_tensor.maybe_handle_decomp = decompose
    for packet in [getattr(torch.ops.aten, name) for name in torch.ops.aten]:
        for op in (getattr(packet, name) for name in packet):
            for key in (key for key in _PYTHON_KEYS if key in op.py_kernels):
                op.py_kernels[key] = functools.partial(python_kernel, op, op.py_kernels[key])
                op._dispatch_cache.clear()


def _among_the_lowerings(name: str) -> CodeType | None:
    return _code_of(function) if inspect.isfunction(function := vars(lowering).get(name)) else None


def _helpers_of(code: CodeType | None) -> tuple[str, ...]:
    """The functions of the lowerings' module that it names, and those that they name."""
    codes, names = [code] if code else [], dict.fromkeys([code.co_name] if code else [])
    for own in codes:
        codes += [part for part in own.co_consts if isinstance(part, CodeType)]
        for name in (name for name in own.co_names if name not in names):
            if (helper := _among_the_lowerings(name)) and helper.co_filename == own.co_filename:
                names[name] = None
                codes.append(helper)
    return tuple(names)


def _watch_emitters(note: Note) -> None:
    """A lowering only builds closures. The function that one of them stands in is what says how to compute."""
    real_emit, real_index = OpsWrapper._default, OpsWrapper.indirect_indexing

    def note_the_caller(depth: int) -> None:
        caller = sys._getframe(depth + 1).f_code
        function = getattr(caller, "co_qualname", caller.co_name).partition(".")[0]
        if code := _among_the_lowerings(function):
            note(Used("emitter", function, _place(code)))

    def emit(wrapper: Any, name: str, *args: Any) -> Any:
        if name != "to_dtype":
            note_the_caller(2)
        return real_emit(wrapper, name, *args)

    def index(*args: Any, **kwargs: Any) -> Any:
        note_the_caller(1)
        return real_index(*args, **kwargs)

    OpsWrapper._default, OpsWrapper.indirect_indexing = emit, staticmethod(index)


def _watch_lowerings(note: Note) -> None:
    real_lower, real_emit = graph.GraphLowering.call_function, CSEProxy._default

    def lower(owner: Any, op: Any, *args: Any) -> Any:
        if _has_an_eager_kernel(op):
            function = lowering.lowerings.get(op)
            if function is None or op in lowering.fallbacks:
                note(Used("eager kernel", str(op), None, _commonness(op)))
            else:
                code = _code_of(function)
                note(Used("lowering", str(op), _place(code), _commonness(op), helpers=_helpers_of(code)))
        return real_lower(owner, op, *args)

    def emit(proxy: Any, name: str, *args: Any) -> Any:
        note(Used("instruction", name, _place(_code_of(getattr(V.kernel.overrides, name, None)))))
        return real_emit(proxy, name, *args)

    graph.GraphLowering.call_function = lower
    CSEProxy._default = emit


def _watch_patterns(matched: list[CodeType | None]) -> None:
    real = pattern_matcher.PatternMatcherPass.apply

    def check(test: Any, rewrite: Any, match: Any) -> Any:
        matched.append(_code_of(rewrite))  # The test itself may raise.
        if not (is_accepted := test(match)):
            matched.pop()
        return is_accepted

    def apply(patterns: Any, *args: Any) -> Any:
        for entry in (entry for entries in patterns.patterns.values() for entry in entries):
            if getattr(test := entry.extra_check, "func", None) is not check:
                entry.extra_check = functools.partial(check, test, getattr(entry, "handler", test))
        return real(patterns, *args)

    pattern_matcher.PatternMatcherPass.apply = apply


def _watch_passes(note: Note) -> None:
    """Only those that change the graph, or raise. One in which a single pattern matched is named by that."""
    matched: list[CodeType | None] = []
    _watch_patterns(matched)

    def watched(real: Any) -> Any:
        def apply(observer: Any, function: Any) -> Any:
            start, before, after = len(matched), str(observer.gm.graph), None
            try:
                result = real(observer, function)
                after = str(observer.gm.graph)
                return result
            finally:
                if after != before:
                    code = matched[-1] if len(set(matched[start:])) == 1 or (matched[start:] and not after) else None
                    note(Used("pass", observer.passname, _place(code or _code_of(function)), code is None))

        return apply

    GraphTransformObserver.apply_gm_pass = watched(GraphTransformObserver.apply_gm_pass)
    GraphTransformObserver.apply_graph_pass = watched(GraphTransformObserver.apply_graph_pass)


def watch(note: Note) -> None:
    _watch_decompositions(note)
    _watch_lowerings(note)
    _watch_emitters(note)
    _watch_passes(note)
