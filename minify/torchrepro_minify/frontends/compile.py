"""`torch.compile`, `Module.compile` and compiled autograd."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from torchrepro_minify.candidates.graph.data import DataStore
from torchrepro_minify.candidates.graph.program import Program
from torchrepro_minify.candidates.graph.render import GraphSketch
from torchrepro_minify.candidates.setup import Setup
from torchrepro_minify.candidates.sketch import Sketch
from torchrepro_minify.candidates.source.render import SourceSketch
from torchrepro_minify.candidates.source.script import Script
from torchrepro_minify.frontends.frontend import Frontend, Variant
from torchrepro_minify.remedies import arguments, breaks, rewrites, switches
from torchrepro_minify.remedies.remedy import Clues, Remedy
from torchrepro_minify.search.prober import EAGER
from torchrepro_minify.wire.plan import Plan

_BACKENDS: dict[str | None, str] = {"dynamo": "eager", "aot_autograd": "aot_eager", "inductor": "inductor"}
_OF_A_BACKEND = ("backend", "mode", "options")
_ABLATED: dict[Any, tuple[Any, ...]] = {
    "backend": ("eager", "aot_eager", "aot_eager_decomp_partition", "inductor"),
    "mode": ("default", "reduce-overhead", "max-autotune"),
    "dynamic": (None, True, False),
}


class Compile(Frontend):
    control = Plan(env=EAGER)
    control_words = "does not pass there with TORCHDYNAMO_DISABLE=1"
    earlier_stages = {  # noqa: RUF012
        stage: Plan(overrides={"backend": _BACKENDS[stage]}) for stage in ("dynamo", "aot_autograd")
    }
    shortcuts = {"inductor": Plan(overrides={"backend": "aot_eager_decomp_partition"})}  # noqa: RUF012

    def graph_sketch(self, program: Program, store: DataStore, final: bool) -> Sketch:
        return GraphSketch(program, store, final)

    def source_sketch(self, script: Script) -> Sketch:
        return SourceSketch(script)

    def last_stage(self, setup: Setup) -> str | None:
        return next((stage for stage, backend in _BACKENDS.items() if backend == setup.backend), None)

    def evident_stage(self, has_graph: bool, frames: Sequence[str]) -> str | None:
        if not has_graph:
            return "dynamo"
        # Every compiled graph is entered through `output_code.py`, whoever is at fault.
        own = [name for name in frames if name.startswith("_inductor/") and "/output_code.py" not in name]
        return "inductor" if own else None

    def stage_fields(self, stage: str | None) -> dict[str, Any]:
        return {"stage": stage}

    def backend_to_warm(self, stage: str | None) -> str:
        return _BACKENDS.get(stage, "eager")

    def program_at(self, program: Program, stage: str | None) -> Program:
        if stage not in self.earlier_stages:
            return program
        others = [item for item in program.setup.arguments if item[0] not in _OF_A_BACKEND]
        given = (*others, ("backend", f'"{_BACKENDS[stage]}"'))
        return replace(program, setup=replace(program.setup, arguments=given, definitions=""))

    def script_at(self, script: Script, stage: str | None) -> Script:
        if stage not in self.earlier_stages:
            return script
        tree = script.tree()
        for node in ast.walk(tree):
            decorators = getattr(node, "decorator_list", [])
            decorators[:] = [ast.Call(d, [], []) if ast.unparse(d) == "torch.compile" else d for d in decorators]
        for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
            name = ast.unparse(call.func)
            if name == "torch.compile" or (name.endswith(".compile") and not call.args):
                kept = [keyword for keyword in call.keywords if keyword.arg not in _OF_A_BACKEND]
                call.keywords = [*kept, ast.keyword("backend", ast.Constant(_BACKENDS[stage]))]
        return Script(ast.unparse(ast.fix_missing_locations(tree)))

    def ablations(self, text: str) -> Iterator[Variant]:
        has_defaults = not re.search(r"\b(backend|mode|options|dynamic)=", text)
        for setting, values in _ABLATED.items():
            for value in values:
                overrides = {setting: value} | ({"backend": "inductor"} if setting == "mode" else {})
                is_the_repro = has_defaults and value in ("inductor", "default", None)
                yield Variant(setting, str(value), text, None if is_the_repro else Plan(overrides=overrides))

    def switched_stage(self, stage: str | None) -> str | None:
        return stage

    def asked_for(self, clues: Clues) -> Iterator[Remedy]:
        yield from arguments.dynamic_value(clues)
        yield from switches.advised(clues.message)
        if clues.report.blame == "limitation":
            yield from arguments.letting_the_graph_break(clues)
            yield from rewrites.checks(clues)
        if clues.report.blame == "usage":
            yield from rewrites.contiguous_results(clues)
            yield from arguments.looser_marks(clues)
            yield from arguments.compiling_in_place(clues)

    def wider_remedies(self, clues: Clues) -> list[Iterable[Remedy]]:
        in_the_graph = rewrites.opaque_copies(clues) if clues.stage in ("aot_autograd", "inductor") else ()
        others = arguments.other_arguments(clues)
        return [others, in_the_graph, breaks.out_of_the_graph(clues), arguments.earlier_backends(clues)]

    def minifier_variables(self, stage: str | None, after: str, level: int) -> dict[str, str]:
        return {"TORCHDYNAMO_REPRO_AFTER": after, "TORCHDYNAMO_REPRO_LEVEL": str(level)}
