"""The graph route: Dynamo's graph, printed as public torch calls, with the recorded inputs."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from torchrepro_minify.contract.report import GraphNode, Growth
from torchrepro_minify.diagnose.finding import Finding
from torchrepro_minify.candidates.graph.bench import Bench
from torchrepro_minify.candidates.graph.derandomise import derandomised
from torchrepro_minify.candidates.graph.edits import all_values, map_tensors, pruned, ranged, untracked
from torchrepro_minify.candidates.graph.guesses import around_what_varies, guesses
from torchrepro_minify.candidates.graph.passes import reduce_program
from torchrepro_minify.candidates.graph.passes.work import Work
from torchrepro_minify.candidates.graph.polish import polished, renamed
from torchrepro_minify.candidates.graph.program import Program, Tensor, Value, program_from
from torchrepro_minify.candidates.graph.render import Renderer
from torchrepro_minify.wire.plan import Plan
from torchrepro_minify.search.prober import Evidence, Prober
from torchrepro_minify.search.loop import OutOfTimeError, Search
from torchrepro_minify.candidates.text import count_lines
from torchrepro_minify.pipeline.routes import reduced
from torchrepro_minify.pipeline.routes.reduced import Draft, Reduced
from torchrepro_minify.runtime.run import Record

_MAX_EMBEDDED_ELEMENTS = 2**20
_MAX_DRAWN_STEPS = 60


def _variants(capture: Record, finding: Finding, bench: Bench) -> Iterator[Program]:
    """The simplest way to call the graph first: once, with fixed sizes. Then with more of what the script did."""
    assert finding.failure
    program = program_from(capture, finding.setup)
    backward = None if not finding.failure.backward else "random" if finding.failure.kind == "accuracy" else "sum"
    wanted = [
        name for i, name in enumerate(program.outputs) if i in finding.differentiated or not finding.differentiated
    ]
    program = pruned(replace(program, backward=backward, outputs=tuple(dict.fromkeys(wanted))))  # type: ignore[arg-type]
    leaves = map_tensors(program, lambda _, tensor: replace(tensor, leaf=True))
    if leaves != program and bench.values(replace(leaves, calls=leaves.calls[-1:])) is not None:
        program = leaves
    fixed = map_tensors(program, lambda _, tensor: replace(tensor, dynamic=()))
    once = replace(fixed, calls=fixed.calls[-1:])
    if finding.failure.kind == "accuracy" and (plain := derandomised(once, bench)):
        yield plain
    if finding.failure.before_build or finding.failure.kind in ("hang", "slow", "memory"):  # Values hardly matter.
        yield map_tensors(once, lambda _, tensor: ranged(tensor))
    yield once
    yield replace(program, calls=program.calls[-1:])
    if len(fixed.calls) > 1:
        # A graph that needs gradients is cached only once its backward pass has run, so each call makes one or none.
        repeated = [fixed] if backward else [map_tensors(fixed, lambda _, tensor: untracked(tensor)), fixed]
        yield from filter(None, [around_what_varies(repeated[0], bench)])
        yield from repeated
        yield replace(fixed, backward=fixed.backward or "sum")
    if finding.failure.kind == "crash":
        yield replace(once, calls=once.calls * 3)


def _shortcuts(program: Program, finding: Finding, bench: Bench) -> Iterator[Program]:
    if bench.failure.kind == "accuracy" and program.setup.backend == "inductor":
        yield _with_backend(program, "aot_eager")  # A fault that shows here needs no C++ compiler in any probe.
    yield from guesses(program, finding, bench)


def _open(finding: Finding, bench: Bench) -> tuple[Program, Evidence] | None:
    for capture in finding.graphs:
        for position, program in enumerate(_variants(capture, finding, bench)):
            for candidate in itertools.chain(_shortcuts(program, finding, bench) if position == 0 else (), [program]):
                if evidence := bench.check(candidate):
                    return candidate, evidence
    return None


def _type(value: Value | None) -> str:
    return f"{value.dtype}{list(value.shape)}" if isinstance(value, Tensor) else ""


def _drawing(program: Program, known: dict[str, Value]) -> tuple[GraphNode, ...]:
    if len(program.steps) > _MAX_DRAWN_STEPS:
        return ()
    shown = renamed(program)
    nodes = [
        GraphNode(name=name, op="input", type=_type(v)) for name, v in zip(shown.inputs, shown.calls[-1], strict=True)
    ]
    for step, own in zip(shown.steps, program.steps, strict=True):
        uses = [name for name in step.uses if any(node.name == name for node in nodes)]
        nodes.append(GraphNode(name=step.name, op=step.op, inputs=uses, type=_type(known.get(own.name))))
    return (*nodes, *[GraphNode(name="output", op="output", inputs=list(shown.outputs))] * bool(shown.outputs))


def _drafts(search: Search[Program, Evidence], bench: Bench) -> Iterator[Draft]:
    bench.prober.until = float("inf")  # Only eager runs follow, which name the types in the drawing.
    for rank, position in enumerate(reduced.fallbacks(len(search.history))):
        program, evidence = search.history[position]
        if sum(tensor.numel for tensor in program.tensors if tensor.fill == "data") > _MAX_EMBEDDED_ELEMENTS:
            program = map_tensors(program, lambda _, tensor: ranged(tensor))
        try:
            known = all_values(program, (rank == 0 and bench.values(program)) or [{}])
        except OutOfTimeError:
            known = {}
        for form in (polished(program), renamed(program))[: 1 if rank else 2]:
            yield Draft(
                Renderer(form, bench.store, final=True).repro(bench.failure, evidence.mismatch),
                replace(evidence, ops=program.ops),
                tuple(step.op for step in program.steps if step.counts),
                tuple(step.origin for step in program.steps if step.counts),
                _drawing(program, known),
                any(tensor.fill == "data" for tensor in program.tensors),
            )


def _with_backend(program: Program, backend: str) -> Program:
    others = [item for item in program.setup.arguments if item[0] not in ("backend", "mode", "options")]
    return replace(
        program, setup=replace(program.setup, arguments=(*others, ("backend", f'"{backend}"')), definitions="")
    )


def _growth(bench: Bench) -> list[Growth]:
    """What the probes that did end have shown of compile time against size."""
    runs = [run for plan, run in bench.prober.finished if plan == Plan(mode="compiled") and run.passed]
    seconds = {run.ops: sum(frame["seconds"] for frame in run.all("frame")) for run in runs}
    return [Growth(size=size, seconds=round(seconds[size], 2)) for size in sorted(seconds)]


def follow(finding: Finding, prober: Prober) -> Reduced | None:
    assert finding.failure
    failure, progress = finding.failure, prober.progress
    reduced.prepare(prober, failure, finding.setup)
    bench = Bench(prober, failure)
    if (opening := _open(finding, bench)) is None:
        return None
    first, evidence = opening
    if failure.stage is None:
        bench.failure = replace(
            failure, stage=reduced.find_stage(prober, first.setup, lambda: bool(bench.check(first)))
        )
    if backend := reduced.backend_for(bench.failure):
        first = _with_backend(first, backend)

    def announce(program: Program, found: Evidence) -> None:
        text = Renderer(polished(program), bench.store).repro(bench.failure, found.mismatch)
        progress.best(text, program.ops, count_lines(text))

    progress.begin("reduce")
    reduced.limit_costly_search(prober, failure)
    search = Search(first, evidence, bench.check, announce, reduced.parallel_probes(failure))
    finished = reduce_program(Work(search, bench.values, bench.store))
    growth = _growth(bench) if failure.kind == "hang" else []
    return Reduced("graph", bench.failure, list(_drafts(search, bench)), finished, growth, "ops" if growth else None)
