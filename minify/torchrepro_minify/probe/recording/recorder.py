"""Journals a script's compiled calls, compilations and graphs, changing nothing that they do."""

import contextlib
import multiprocessing
import os
import resource
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from time import monotonic, perf_counter
from typing import Any, cast

import torch

from ...wire import records
from ...wire.graphs import StoredGraph
from ...wire.plan import Plan
from ..errors import caller_stack, describe_error
from ..internals import devices, failures, graphs, hooks, running, settings, traits
from ..internals.hooks import Function
from ..journal import Journal
from ..lifting.arguments import compile_arguments
from ..lifting.coverage import as_if_compiling
from ..printing.capture import Capture
from ..printing.printer import count_ops
from ..printing.tensors import Keeper
from .digest import Digester
from .loops import rounds_ahead
from .outline import Outline
from .pauses import Pauses

_MAX_ERRORS = 20
_STORM = 16
"""Compilations of one function after which a script with a raised limit is stopped."""
_TIMED_CALLS = 300
_PAUSED_CALLS = 30
_NOTABLE_GROWTH = 128 * 2**20


@dataclass
class Graph:
    number: int
    ops: int
    capture: Capture | None = None
    runs: int = 0
    is_tuned: bool = False


_NO_GRAPH = Graph(-1, 0)


def peak_memory() -> int:
    on_device = torch.cuda.max_memory_allocated() if torch.cuda.is_initialized() else 0
    return int(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 + on_device)


def function_name(function: Any) -> str:
    owner = getattr(function, "__self__", None) or getattr(function, "__wrapped__", function)
    return type(owner).__name__ if isinstance(owner, torch.nn.Module) else getattr(function, "__name__", "function")


class Recorder:
    def __init__(self, plan: Plan, journal: Journal) -> None:
        self.plan, self.journal = plan, journal
        self.keeper = Keeper(plan.values)
        self.digester = Digester(plan.root, journal, plan.digest_seconds) if plan.digests else None
        self.call = 0
        self._differentiated_after = 0
        self.is_unwatched = False
        self.around_call: Callable[[Callable[[], Any]], Any] = lambda proceed: proceed()
        self._compiles_nothing = plan.mode in ("eager", "moved")
        self._inside = threading.local()
        self._where = ("script", -1, 0)
        self._since = monotonic()
        self._arguments: dict[str, Any] = {}
        self._compilation = records.Compilation("", "", 0, 0, 0)
        self._scope: dict[str, Any] = {}
        self._captures: dict[int, list[Capture]] = defaultdict(list)
        self._compiles: Counter[Any] = Counter()
        self._calls: Counter[str] = Counter()
        self._graphs = self._errors = self._builds = self._noted_peak = 0
        self._introspected = -1
        self._requests: list[dict[str, Any]] = []
        self._entered: tuple[int | None, str] | None = None
        self._pauses = Pauses()
        self._outline = Outline(journal) if plan.outlines else None
        self._origin = peak_memory()

    def install(self) -> None:
        if threading.current_thread() is threading.main_thread():
            hooks.hide_from_dynamo(self.journal.answer_stack_requests())
        hooks.watch_calls(self)
        hooks.watch_backward(self)
        if not self._compiles_nothing:
            hooks.watch_frames(self)
            hooks.watch_graphs(self)

    def finish(self, script_globals: dict[str, Any] | None = None) -> None:
        if self.call:
            self._note_memory(-1)
        if self.call and self.digester:
            self.digester.flush_printed(self.call)
            if script_globals is not None:
                self.digester.at_the_end(self.call, script_globals)

    def _move(self, phase: str, graph: Graph = _NO_GRAPH, run: int = 0, restart_clock: bool = True) -> None:
        self._where = (phase, graph.number, run)
        if restart_clock:
            self._since = monotonic()
        self.journal.status(phase, self.call, graph.number, run, graph.ops, self._since, graph.is_tuned)

    def _note_memory(self, graph: int) -> None:
        if (peak := peak_memory() - self._origin) > self._noted_peak + _NOTABLE_GROWTH:
            self.journal.write(records.Grew(peak, peak - self._noted_peak, graph, self.call))
            self._noted_peak = peak

    def _note_error(self, error: Exception) -> None:
        self._errors += 1
        self._note_memory(self._where[1])
        if self._errors <= _MAX_ERRORS:
            described = describe_error(error, on_its_way=True)
            self.journal.write(records.Raised(described, caller_stack(), *self._where, self.call, self._builds > 0))
        if self.plan.stop_at_error:
            self.journal.stop()

    def on_note(self, subject: str) -> None:
        self.journal.write(records.Noted(subject))

    def on_introspection(self) -> None:
        """Inside a compiled call, Dynamo owes the answers that eager gives."""
        if not getattr(self._inside, "call", False) and self._introspected != self.call:
            self._introspected = self.call
            self.journal.write(records.Introspected(self.call))

    def on_compile_requested(self, arguments: dict[str, Any]) -> None:
        off = arguments.get("disable") or "1" in map(os.environ.get, ("TORCHDYNAMO_DISABLE", "TORCH_COMPILE_DISABLE"))
        self.journal.write(records.Requested(bool(off), caller_stack()))
        self._requests.append(arguments)
        if self.digester:
            self.digester.know_backend(arguments.get("backend"))

    def wrap_entry(self, compiled: Function, original: Function, arguments: dict[str, Any]) -> Function:
        chosen = original if self._compiles_nothing else compiled
        name, inside = function_name(original), self._inside
        request = next((number for number, own in enumerate(self._requests) if own is arguments), None)

        def entry(*args: Any, **kwargs: Any) -> Any:
            if getattr(inside, "call", False):
                return chosen(*args, **kwargs)
            inside.call = True
            try:
                self._arguments = arguments
                return self._call(name, request, chosen, original, args, kwargs)
            finally:
                inside.call = False

        return entry

    def before_call(self) -> None:
        if self.call == 0:
            self.journal.write(records.Started(multiprocessing.current_process().name + os.environ.get("RANK", "")))
        if self.digester:
            self.digester.flush_printed(self.call)
        reached = self._differentiated_after if self.plan.awaits_backward else self.call
        if self.plan.last_call is not None and reached >= self.plan.last_call:
            self.finish()
            self.journal.stop()

    def run_call(self, chosen: Function, original: Function, args: Any, kwargs: Any) -> Any:
        if self.plan.as_if_compiling:
            with as_if_compiling():
                return self.around_call(lambda: chosen(*args, **kwargs))
        if self._outline:
            return self._outline.call((args, kwargs), lambda: chosen(*args, **kwargs))
        return self.around_call(lambda: chosen(*args, **kwargs))

    def run_backward(self, proceed: Callable[[], Any]) -> Any:
        return proceed()

    def _call(
        self, name: str, request: int | None, chosen: Function, original: Function, args: Any, kwargs: Any
    ) -> Any:
        devices.synchronise()  # What the script's own kernels did wrong is not this call's fault.
        self.before_call()
        self.call += 1
        self._calls[name] += 1
        if (entered := (request, os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0])) != self._entered:
            self.journal.write(records.Entered(self.call, *entered))
            self._entered = entered
        if self._calls[name] == 1:
            transformed, off = hooks.has_transform_active(), hooks.is_switched_off()
            rounds = rounds_ahead(self.plan.root) if self.plan.mode == "compiled" and self.plan.defaults else None
            self.journal.write(records.FirstCall(name, transformed, off, caller_stack(), rounds))
        return self._watched("call", name, original, lambda: self.run_call(chosen, original, args, kwargs))

    def on_backward(self, proceed: Callable[[], Any]) -> Any:
        if getattr(self._inside, "call", False) or self.call == 0:
            return proceed()
        devices.synchronise()
        self._inside.call, self._differentiated_after = True, self.call
        try:
            return self._watched("backward", "", None, lambda: self.run_backward(proceed))
        finally:
            self._inside.call = False

    def _watched(self, event: str, name: str, function: Function | None, proceed: Callable[[], Any]) -> Any:
        digester = None if devices.is_capturing() else self.digester
        before = digester.before(self.call, function) if digester else {}
        work = (self._compiles.total(), self._builds)
        self._move(event)
        started = perf_counter()
        try:
            result = proceed()
            devices.synchronise()
            seconds = perf_counter() - started
        except Exception as error:
            self._note_error(error)
            if digester:
                with contextlib.suppress(RuntimeError):  # After a kernel's fault, nothing can be read from the GPU.
                    digester.after(self.call, event, before, function, None, type(error).__name__)
            raise
        finally:
            pauses = self._pauses.taken()
            self._move("script")
        warming = (self._compiles.total(), self._builds) != work
        if pauses and not warming and self._calls[name] <= _PAUSED_CALLS:
            self.journal.write(records.Paused(pauses))
        if (self._calls[name] or self.call) <= _TIMED_CALLS or warming:
            self.journal.write(records.Timed(self.call, name, event == "backward", seconds, warming))
        self._note_memory(-1)
        if digester:
            digester.after(self.call, event, before, function, result if function else None)
        return result

    @contextlib.contextmanager
    def unwatched(self) -> Iterator[None]:
        """Export, and torch's control flow, use Dynamo for ends of their own."""
        before, self.is_unwatched = self.is_unwatched, True
        try:
            yield
        finally:
            self.is_unwatched = before

    @contextlib.contextmanager
    def compiling(self, name: str) -> Iterator[Graph]:
        """For a front end that makes its graphs without Dynamo's frames."""
        graph, started = Graph(self._graphs, 0), monotonic()
        self._graphs += 1
        self._compiles[name] += 1
        self._move("compile", graph)
        try:
            with self.unwatched():
                yield graph
        finally:
            self.journal.write(records.Traced(graph.number, self.call, graph.ops, None, False))
            self.journal.write(records.Compilation(name, "", 0, graph.number, self.call, monotonic() - started))

    @contextlib.contextmanager
    def running(self) -> Iterator[int]:
        graph = Graph(self._graphs - 1, 0)
        self._move("run", graph)
        with self.unwatched():
            yield graph.number

    def on_frame(self, code: Any, scope: dict[str, Any], proceed: Callable[[], Any]) -> Any:
        if self.is_unwatched:
            return proceed()
        outer = self._compilation, self._scope
        self._compilation = records.Compilation(
            code.co_name, code.co_filename, code.co_firstlineno, id(code), self.call
        )
        self._scope = scope
        self._compiles[code] += 1
        if self.plan.defaults:
            changed = settings.changed(self.plan.defaults, self._arguments.get("dynamic"))
            self.journal.write(records.Configured(self.call, changed, *compile_arguments(self._arguments)))
        self._move("compile")
        started = monotonic()
        try:
            result = self.digester.unheard(proceed) if self.digester else proceed()
            self._move("call")
        except Exception as error:
            self._learn(gave_up=f"{type(error).__name__}: {error}"[:2000], stack=failures.user_stack(error))
            raise
        finally:
            self.journal.write(replace(self._compilation, seconds=monotonic() - started))
            self._compilation, self._scope = outer
        if self._compiles[code] >= _STORM:
            self.journal.stop()
        return result

    def _learn(self, **facts: Any) -> None:
        self._compilation = replace(self._compilation, **facts)

    def on_recompile(self, reasons: list[str]) -> None:
        self._learn(guards=reasons, callers=caller_stack())

    def on_recompile_limit(self) -> None:
        self._learn(hit_limit=True)

    def on_build(self) -> None:
        if self.plan.stop_before_build:
            self.journal.stop()
        self._builds += 1

    def on_graph(self, module: Any, inputs: list[Any], proceed: Callable[[], Function]) -> Function:
        if self.is_unwatched:
            return proceed()
        graph, earlier = Graph(self._graphs, count_ops(module)), self._captures[self._compilation.code]
        self._graphs += 1
        graph.is_tuned = running.autotunes(running.arguments_of(cast(Any, proceed)))
        codes = [code for code in dict.fromkeys(hooks.traced_code()) if not hooks.is_torchs(code)]
        functions = [records.Frame(code.co_filename, code.co_firstlineno, code.co_name) for code in codes]
        broke, asks = graphs.break_reason(module), any(map(hooks.asks_whether_compiling, codes))
        self.journal.write(records.Traced(graph.number, self.call, graph.ops, broke, asks, functions))
        if self.plan.defaults:
            if traits.of_all(module).draws:
                self.on_note("random")
            with _own_errors_noted():
                graph.capture = Capture(module, self._scope, list(earlier), self.plan.own_operators)
            self._keep(graph, inputs, self.keeper)
        self._move("compile", graph, restart_clock=False)
        try:
            runner = self.compile_graph(graph, module, inputs, proceed)
        except Exception as error:
            if failures.is_restart(error):
                self.journal.write(records.Restarted(graph.number))
                self._move("compile", restart_clock=False)
            raise
        self._move("compile", restart_clock=False)
        if graph.capture:
            earlier.append(graph.capture)
        return lambda *args: self._run(graph, runner, args)

    def compile_graph(self, graph: Graph, module: Any, inputs: list[Any], proceed: Callable[[], Function]) -> Function:
        return proceed()

    def _keep(self, graph: Graph, arguments: Any, keeper: Keeper) -> None:
        if program := stored(graph, arguments, keeper):
            self.journal.write(records.Kept(graph.number, program))

    def _run(self, graph: Graph, runner: Function, args: Any) -> Any:
        self._pauses.end()
        run = graph.runs
        if self.plan.capture_at == [graph.number, run]:
            self._keep(graph, args, Keeper(self.plan.values))
            self.journal.stop()
        self._move("run", graph, run, restart_clock=False)
        started = perf_counter()
        outputs = self.digester.unheard(lambda: runner(*args)) if self.digester else runner(*args)
        devices.synchronise()
        graph.runs += 1
        if run < 8:
            self.journal.write(records.GraphRan(graph.number, perf_counter() - started))
        self._note_memory(graph.number)
        self._move("call", restart_clock=False)
        if self.plan.mode == "compiled":
            self._watch_backward(graph, run, outputs)
            self._pauses.begin(graph.number)
        return outputs

    def _watch_backward(self, graph: Graph, run: int, outputs: Any) -> None:
        def begins(_gradients: Any) -> None:
            if run == 0:
                self.journal.write(records.Differentiated(graph.number))
            self._move("backward", graph, run)

        for node in filter(None, {getattr(output, "grad_fn", None) for output in outputs or ()}):
            node.register_prehook(begins)
            if run < 2:
                node.register_hook(lambda *_gradients: self._note_memory(graph.number))


def stored(graph: Graph, arguments: Any, keeper: Keeper) -> StoredGraph | None:
    with _own_errors_noted():
        return graph.capture.describe(arguments, keeper) if graph.capture else None
    return None


@contextlib.contextmanager
def _own_errors_noted() -> Iterator[None]:
    """A graph that cannot be captured is left to another route. Raised here, the error would pass for torch's."""
    try:
        yield
    except Exception as error:
        print(f"torchrepro could not capture a graph: {error!r}", file=sys.stderr)
