"""Shows export to the recorder as it sees `torch.compile`: each step is a call that compiles, and so is each use.

With compilation off, a use calls the module that was exported. The steps still run, since scripts look into their
programs, except for AOTInductor's build. A step that fails then ends the run well, if the module takes its example.
"""

import contextlib
import os
import tempfile
import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ...wire.graphs import StoredGraph
from ...wire.records import BrokenPromise, Compared, Configured, Kept, Mismatched, NotCompared, Noted
from ..internals import exports, settings, shape_guards
from ..internals.exports import Arguments
from ..internals.hooks import Function
from ..lifting.arguments import compile_arguments
from ..lifting.coverage import as_if_compiling
from ..numerics.compare import CompiledError
from ..printing.capture import Capture
from ..printing.printer import count_ops
from ..printing.tensors import Keeper
from .lineage import Lineage, Lineages
from .reach import call_site
from .recorder import Recorder

_DESCRIBED_CALLS = 40


class _Package:
    """What `aoti_load_package` returns. With compilation off there is no `runner`."""

    def __init__(self, call: Function, runner: Any, on_change: Callable[[], None]) -> None:
        self._call, self._runner, self._on_change = call, runner, on_change

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if self._runner is None:
            raise SystemExit(0)
        if name == "load_constants":
            self._on_change()
        return getattr(self._runner, name)


def _agrees_as_if_exporting(exported: Function, lineage: Lineage, inputs: tuple[Any, Any]) -> bool:
    with contextlib.suppress(Exception), as_if_compiling(is_exporting=True):
        return not lineage.compare(exported, inputs)[1]
    return False


def _stamps(module: Any) -> list[tuple[int, int]]:
    return [(parameter.data_ptr(), parameter._version) for parameter in module.parameters()]


class Exporting:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._plan, self._journal = recorder, recorder.plan, recorder.journal
        self._lineages = Lineages()
        self._is_off = self._plan.mode in ("eager", "moved")
        self._unused: tuple[Any, Lineage] | None = None
        """The latest program that nothing has called."""

    def _describe(self, lineage: Lineage, graph: int, call: tuple[Any, Any] | None = None) -> StoredGraph | None:
        """The setup of this call, and the graph with the example and then these inputs."""
        if not self._plan.defaults or lineage.root is None:
            return None
        with contextlib.suppress(Exception):  # A graph that cannot be captured is left to another route.
            capture, keeper = (
                Capture(lineage.root.graph_module, {}, [], self._plan.own_operators),
                Keeper(self._plan.values),
            )
            given = [exports.graph_arguments(lineage.root, *inputs) for inputs in filter(None, [lineage.example, call])]
            first, *later = (
                capture.describe(arguments, keeper, exports.buffer_positions(lineage.root)) for arguments in given
            )
            if first is not None:
                program = replace(first, calls=[*first.calls, *(other.calls[-1] for other in later if other)])
                self._journal.write(Kept(graph, program))
                return program
        return None

    def _configure(self, lineage: Lineage) -> None:
        if self._plan.defaults:
            frontend = "aoti" if "aoti" in lineage.steps else "export"
            changed = settings.changed(self._plan.defaults, None)
            self._journal.write(Configured(self._recorder.call, changed, lineage.steps, "", frontend))

    def _step(self, name: str, lineage: Lineage, proceed: Callable[[], Any]) -> Any:
        """What a step makes is no result to compare, so the recorder does not see it."""
        made = []

        def for_real() -> None:
            self._configure(lineage)
            with self._recorder.compiling(name) as graph, shape_guards.noting_guards(self._plan.root):
                self._describe(lineage, graph.number)
                made.append(proceed())
                program = getattr(made[0], "graph_module", None) or getattr(lineage.root, "graph_module", None)
                graph.ops = count_ops(program) if program else 0

        def with_compilation_off() -> None:
            try:
                with self._recorder.unwatched(), exports.without_dispatch_modes():
                    made.append(proceed())
            except Exception:
                if lineage.reference is None:
                    raise
            if not made:
                lineage.run_example()
                raise SystemExit(0)

        for_real.__name__ = with_compilation_off.__name__ = name
        self._recorder.wrap_entry(for_real, with_compilation_off, {})()
        return made[0]

    def _made(self, program: Any, lineage: Lineage) -> Any:
        self._lineages.keep(program, lineage)
        self._unused = program, self._lineages.of(program)
        return program

    def on_export(self, real: Function, arguments: Arguments) -> Any:
        lineage = Lineage.of(arguments["mod"], arguments["args"], arguments.get("kwargs"))
        lineage = lineage.then(**compile_arguments({"strict": arguments.get("strict")})[0])
        return self._made(self._step("export", lineage, lambda: real(**arguments)), lineage)

    def on_decompose(self, real: Function, arguments: Arguments) -> Any:
        table = "{}" if arguments.get("decomp_table") == {} else ""
        lineage = self._lineages.of(arguments["self"]).then(decompose=table)
        is_skipped = self._is_off and not self._plan.digests  # A candidate's control run asks only whether eager works.
        made = self._step("run_decompositions", lineage, lambda: arguments["self"] if is_skipped else real(**arguments))
        return self._made(made, lineage)

    def on_save(self, real: Function, arguments: Arguments) -> Any:
        lineage = self._lineages.of(arguments["ep"]).then(serialize="")
        self._step("save", lineage, lambda: real(**arguments))
        self._lineages.keep_file(arguments["f"], lineage.frozen())

    def on_load(self, real: Function, arguments: Arguments) -> Any:
        lineage = self._lineages.of_file(arguments["f"]).then(serialize="")
        return self._made(self._step("load", lineage, lambda: real(**arguments)), lineage)

    def on_package(self, real: Function, arguments: Arguments) -> Any:
        options = compile_arguments({"inductor_configs": arguments.get("inductor_configs") or None})[0]
        lineage = self._lineages.of(arguments["exported_program"]).then(aoti="", **options)

        def pretend() -> Any:
            file = arguments.get("package_path") or f"{tempfile.mkdtemp(dir=self._plan.folder)}/model.pt2"
            if isinstance(file, str | os.PathLike):
                Path(file).write_bytes(uuid.uuid4().bytes)
                return os.fspath(file)
            file.write(uuid.uuid4().bytes)
            return file

        is_pretended = self._is_off and lineage.reference is not None and not self._lasts(arguments.get("package_path"))
        if not self._is_off:
            exports.watch_package_builds(self._recorder.on_build)
        file = self._step("aoti_compile_and_package", lineage, pretend if is_pretended else lambda: real(**arguments))
        self._lineages.keep_file(file, lineage.frozen())
        self._unused = partial(torch._inductor.aoti_load_package.__wrapped__, file), lineage
        return file

    def _lasts(self, file: Any) -> bool:
        """A file that the user will keep must be a real package."""
        path = getattr(file, "name", None) if hasattr(file, "write") else file
        return isinstance(path, str | os.PathLike) and any(map(Path(path).resolve().is_relative_to, self._plan.lasting))

    def on_load_package(self, real: Function, arguments: Arguments) -> Any:
        lineage = self._lineages.of_file(arguments["path"]).then(aoti="")
        is_pretended = self._is_off and lineage.reference is not None
        runner = self._step("aoti_load_package", lineage, lambda: None if is_pretended else real(**arguments))
        changes: list[None] = []
        return _Package(self._use(runner, lineage, lambda: bool(changes)), runner, lambda: changes.append(None))

    def on_module(self, real: Function, arguments: Arguments) -> Any:
        lineage = self._lineages.of(arguments["self"])
        module = self._step("module", lineage, lambda: real(**arguments))
        lineage.share_buffers_with(module)
        # Until it has been saved, a program's weights are the reference's own.
        stamps = _stamps(module) if "serialize" in lineage.steps else None
        exports.reroute_calls(
            module, lambda call: self._use(call, lineage, lambda: stamps not in (None, _stamps(module)))
        )
        return module

    def _use(self, exported: Function, lineage: Lineage, is_changed: Callable[[], bool]) -> Function:
        def reference(*args: Any, **kwargs: Any) -> Any:
            with (
                self._recorder.unwatched(),
                torch.set_grad_enabled(torch.is_grad_enabled() and "aoti" not in lineage.steps),
            ):
                return (exported if lineage.reference is None or is_changed() else lineage.reference)(*args, **kwargs)

        def use(*args: Any, **kwargs: Any) -> Any:
            self._unused = None
            self._configure(lineage)
            if lineage.root and (broken := exports.broken_promise(lineage.root, args, kwargs)):
                self._journal.write(BrokenPromise(self._recorder.call, broken))
            with self._recorder.running() as graph:
                if self._plan.mode == "shadow":
                    self._compare(
                        exported, replace(lineage, reference=None) if is_changed() else lineage, graph, (args, kwargs)
                    )
                    return reference(*args, **kwargs)
                if self._recorder.call <= _DESCRIBED_CALLS:
                    self._describe(lineage, graph, (args, kwargs))
                return exported(*args, **kwargs)

        reference.__name__ = type(lineage.reference).__name__
        return self._recorder.wrap_entry(use, reference, {})

    def _compare(self, exported: Function, lineage: Lineage, graph: int, inputs: tuple[Any, Any]) -> None:
        if lineage.reference is None:
            why = "the script loads or edits it, so there is no module here that it must agree with"
            self._journal.write(NotCompared(graph, why))
            return
        call = self._recorder.call
        try:
            result, differences = lineage.compare(exported, inputs)
        except Exception as error:
            cause = error.cause if isinstance(error, CompiledError) else error
            self._journal.write(NotCompared(graph, f"comparing it raised {type(cause).__name__}: {cause}"[:300]))
            return
        self._journal.write(Compared(call, result.error, result.noise, sorted(result.excuses)))
        sought = [item for item in differences if item.aspect in self._plan.sought or not self._plan.sought]
        if placed := [replace(item, call=call, site=call_site()) for item in sought]:
            is_certain = not any(item.may_be_random for item in placed)
            if is_certain and self._plan.defaults and _agrees_as_if_exporting(exported, lineage, inputs):
                self._journal.write(Noted("branches"))
            self._journal.write(Mismatched(placed, self._describe(lineage, graph, inputs), []))
            if is_certain:
                self._journal.stop()

    def finish(self) -> None:
        """Many scripts export a model and never call the result. It can still be compared on its example."""
        unused, self._unused = self._unused, None
        if unused and self._plan.mode == "shadow":
            made, lineage = unused
            with self._recorder.running() as graph:
                self._configure(lineage)
                exported = made() if isinstance(made, partial) else type(made).module.__wrapped__(made)
                self._compare(exported, lineage, graph, lineage.example)
