"""Journals a script's compiled calls, compilations and graphs, changing nothing that they do."""

import contextlib
import multiprocessing
import os
import resource
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from .capture import Capture
from .digest import Digester
from .errors import describe_error
from .internals import failures, graphs, hooks, settings
from .internals.hooks import Function
from .journal import Journal
from .lifting.arguments import compile_arguments
from .plan import Plan
from .printer import count_ops
from .tensors import Keeper

_MAX_ERRORS = 20
_STORM = 16
"""Compilations of one function after which a script with a raised limit is stopped."""
_TIMED_CALLS = 300
_NOTABLE_GROWTH = 128 * 2**20


@dataclass
class Graph:
    number: int
    capture: Capture | None
    runs: int = 0


def peak_memory() -> int:
    on_device = torch.cuda.max_memory_allocated() if torch.cuda.is_initialized() else 0
    return int(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 + on_device)


def function_name(function: Any) -> str:
    owner = getattr(function, "__self__", None) or getattr(function, "__wrapped__", function)
    return type(owner).__name__ if isinstance(owner, torch.nn.Module) else getattr(function, "__name__", "function")


class Recorder:
    """A *call* is an outermost call of a compiled function, counted from 1."""

    def __init__(self, plan: Plan, journal: Journal) -> None:
        self.plan, self.journal = plan, journal
        self.keeper = Keeper(plan.values)
        self.digester = Digester(plan.root, journal) if plan.digests else None
        self.call = 0
        self.around_call: Callable[[Function, Callable[[], Any]], Any] = lambda _original, proceed: proceed()
        self._inside = threading.local()
        self._where = ("script", -1, 0)
        self._since = time.monotonic()
        self._arguments: dict[str, Any] = {}
        self._frame: dict[str, Any] = {}
        self._scope: dict[str, Any] = {}
        self._code: Any = None
        self._captures: dict[Any, list[Capture]] = defaultdict(list)
        self._compiles: Counter[Any] = Counter()
        self._calls: Counter[str] = Counter()
        self._graphs = self._errors = self._builds = self._noted_peak = 0
        self._origin = peak_memory()

    def install(self) -> None:
        if threading.current_thread() is threading.main_thread():
            hooks.hide_from_dynamo(self.journal.answer_stack_requests())
        hooks.watch_calls(self)
        hooks.watch_backward(self)
        hooks.watch_exports(self)
        if self.plan.mode != "eager":
            hooks.watch_frames(self)
            hooks.watch_graphs(self)

    def finish(self) -> None:
        if self.call:
            self._note_memory(-1)

    def _move(self, phase: str, graph: int = -1, run: int = 0, restart_clock: bool = True) -> None:
        self._where = (phase, graph, run)
        if restart_clock:
            self._since = time.monotonic()
        self.journal.status(phase, self.call, graph, run, self._since)

    def _note_memory(self, graph: int) -> None:
        if (peak := peak_memory() - self._origin) > self._noted_peak + _NOTABLE_GROWTH:
            self.journal.write("memory", peak=peak, growth=peak - self._noted_peak, graph=graph, call=self.call)
            self._noted_peak = peak

    def _note_error(self, error: Exception) -> None:
        self._errors += 1
        if self._errors <= _MAX_ERRORS:
            phase, graph, run = self._where
            place = {"phase": phase, "graph": graph, "run": run, "call": self.call, "built": self._builds > 0}
            self.journal.write("error", error=describe_error(error), caller=_caller_stack(), **place)
        if self.plan.stop_at_error:
            self.journal.stop("error")

    def on_note(self, subject: str) -> None:
        self.journal.write("note", subject=subject)

    def on_compile_requested(self, arguments: dict[str, Any]) -> None:
        off = arguments.get("disable") or "1" in map(os.environ.get, ("TORCHDYNAMO_DISABLE", "TORCH_COMPILE_DISABLE"))
        self.journal.write("requested", disabled=bool(off), caller=_caller_stack())

    def wrap_entry(self, compiled: Function, original: Function, arguments: dict[str, Any]) -> Function:
        chosen = original if self.plan.mode == "eager" else compiled
        name, inside = function_name(original), self._inside

        def entry(*args: Any, **kwargs: Any) -> Any:
            if getattr(inside, "call", False):
                return chosen(*args, **kwargs)
            inside.call = True
            try:
                self._arguments = arguments
                return self._call(name, chosen, original, args, kwargs)
            finally:
                inside.call = False

        return entry

    def before_call(self) -> None:
        if self.call == 0:
            process = multiprocessing.current_process().name + os.environ.get("RANK", "")
            self.journal.write("process", name=process)
        if self.plan.last_call is not None and self.call >= self.plan.last_call:
            self.finish()
            self.journal.stop("enough")

    def run_call(self, chosen: Function, original: Function, args: Any, kwargs: Any) -> Any:
        return self.around_call(original, lambda: chosen(*args, **kwargs))

    def _call(self, name: str, chosen: Function, original: Function, args: Any, kwargs: Any) -> Any:
        self.before_call()
        self.call += 1
        self._calls[name] += 1
        if self._calls[name] == 1:
            transformed, off = hooks.has_transform_active(), hooks.is_switched_off()
            self.journal.write("function", name=name, transformed=transformed, off=off, caller=_caller_stack())
        before = self.digester.before(self.call, original) if self.digester else None
        compiles = self._compiles.total()
        self._move("call")
        started = _synchronised_time()
        try:
            result = self.run_call(chosen, original, args, kwargs)
        except Exception as error:
            self._note_error(error)
            self._move("script")
            raise
        seconds, warming = _synchronised_time() - started, self._compiles.total() > compiles
        self._move("script")
        if self._calls[name] <= _TIMED_CALLS or warming:
            self.journal.write("call", call=self.call, name=name, seconds=seconds, warming=warming)
        self._note_memory(-1)
        if self.digester and before is not None:
            self.digester.after(self.call, "call", before, original, result)
        return result

    def on_backward(self, proceed: Callable[[], Any]) -> Any:
        if getattr(self._inside, "call", False) or self.call == 0:
            return proceed()
        self._inside.call = True
        before = self.digester.before(self.call, None) if self.digester else None
        builds, spent = self._builds, time.process_time()
        self._move("backward")
        started = _synchronised_time()
        try:
            result = proceed()
            seconds = _synchronised_time() - started
        except Exception as error:
            self._note_error(error)
            raise
        finally:
            self._inside.call = False
            self._move("script")
        if self.call <= _TIMED_CALLS:
            warming, own_seconds = self._builds > builds, time.process_time() - spent
            self.journal.write("backward", call=self.call, seconds=seconds, own_seconds=own_seconds, warming=warming)
        if self.digester and before is not None:
            self.digester.after(self.call, "backward", before, None, None)
        return result

    def on_frame(self, code: Any, scope: dict[str, Any], proceed: Callable[[], Any]) -> Any:
        outer = self._frame, self._scope, self._code
        place = {"function": code.co_name, "file": code.co_filename, "line": code.co_firstlineno}
        self._frame, self._scope, self._code = {**place, "code": id(code), "call": self.call}, scope, code
        self._compiles[code] += 1
        if self.plan.defaults:
            changed = settings.changed(self.plan.defaults, self._arguments.get("dynamic"))
            self.journal.write("setup", call=self.call, settings=changed, **compile_arguments(self._arguments))
        self._move("compile")
        started, spent = time.monotonic(), time.process_time()
        try:
            result = proceed()
            self._move("call")
        except Exception as error:
            self._frame |= {"gave_up": f"{type(error).__name__}: {error}"[:2000], "stack": failures.user_stack(error)}
            raise
        finally:
            seconds, own_seconds = time.monotonic() - started, time.process_time() - spent
            self.journal.write("frame", seconds=seconds, own_seconds=own_seconds, **self._frame)
            self._frame, self._scope, self._code = outer
        if self._compiles[code] >= _STORM:
            self.journal.stop("recompile storm")
        return result

    def on_recompile(self, reasons: list[str]) -> None:
        self._frame["guards"] = reasons

    def on_recompile_limit(self) -> None:
        self._frame["hit_limit"] = True

    def on_build(self) -> None:
        if self.plan.stop_before_build:
            self.journal.stop("build")
        self._builds += 1

    def on_graph(self, module: Any, inputs: list[Any], proceed: Callable[[], Function]) -> Function:
        graph = Graph(self._graphs, None)
        self._graphs += 1
        asks = any(map(hooks.asks_whether_compiling, hooks.traced_code()))
        facts = {"ops": count_ops(module), "broke": graphs.break_reason(module), "asks_whether_compiling": asks}
        self.journal.write("graph", graph=graph.number, call=self.call, **facts)
        if self.plan.defaults:
            with self._own_errors_noted():
                graph.capture = Capture(module, self._scope, list(self._captures[self._code]), self.plan.own_operators)
            self.keep(graph, inputs, self.keeper)
        self._move("compile", graph.number, restart_clock=False)
        try:
            runner = self.compile_graph(graph, module, inputs, proceed)
        except Exception as error:
            if failures.is_restart(error):
                self.journal.write("restart", graph=graph.number)
                self._move("compile", restart_clock=False)
            raise
        self._move("compile", restart_clock=False)
        if graph.capture:
            self._captures[self._code].append(graph.capture)
        return lambda *args: self._run(graph, runner, args)

    def compile_graph(self, graph: Graph, module: Any, inputs: list[Any], proceed: Callable[[], Function]) -> Function:
        return proceed()

    def keep(self, graph: Graph, arguments: Any, keeper: Keeper) -> None:
        with self._own_errors_noted():
            if graph.capture and (described := graph.capture.describe(arguments, keeper)):
                self.journal.write("capture", graph=graph.number, run=graph.runs, program=described)

    @contextlib.contextmanager
    def _own_errors_noted(self) -> Iterator[None]:
        """A graph that cannot be captured is left to another route. Raised here, the error would pass for torch's."""
        try:
            yield
        except Exception as error:
            print(f"torchrepro could not capture a graph: {error!r}", file=sys.stderr)

    def _run(self, graph: Graph, runner: Function, args: Any) -> Any:
        run = graph.runs
        if self.plan.capture_at == [graph.number, run]:
            self.keep(graph, args, Keeper(self.plan.values))
            self.journal.stop("captured")
        self._move("run", graph.number, run, restart_clock=False)
        started = time.perf_counter()
        outputs = runner(*args)
        graph.runs += 1
        if run < 8:
            self.journal.write("run", graph=graph.number, seconds=time.perf_counter() - started)
        self._note_memory(graph.number)
        self._move("call", restart_clock=False)
        if self.plan.mode == "compiled":
            self._watch_backward(graph.number, run, outputs)
        return outputs

    def _watch_backward(self, graph: int, run: int, outputs: Any) -> None:
        def begins(_gradients: Any) -> None:
            if run == 0:
                self.journal.write("differentiated", graph=graph)
            self._move("backward", graph, run)

        for node in filter(None, {getattr(output, "grad_fn", None) for output in outputs or ()}):
            node.register_prehook(begins)
            if run < 2:
                node.register_hook(lambda *_gradients: self._note_memory(graph))


def _synchronised_time() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def _caller_stack() -> list[list[Any]]:
    frame: Any = sys._getframe(1)
    stack = []
    while frame is not None:
        stack.append([frame.f_code.co_filename, frame.f_lineno])
        frame = frame.f_back
    return stack[::-1]
