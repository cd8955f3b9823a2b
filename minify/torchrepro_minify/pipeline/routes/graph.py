"""The graph route: Dynamo's graph, printed as public torch calls, with the recorded inputs."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from torchrepro_minify.candidates.constants.inventing import stand_ins
from torchrepro_minify.candidates.graph.bench import Bench
from torchrepro_minify.candidates.graph.constants import count_elements, inventory_of, with_constants
from torchrepro_minify.candidates.graph.data import DataStore
from torchrepro_minify.candidates.graph.edits import all_values, map_tensors, pruned, ranged, untracked
from torchrepro_minify.candidates.graph.passes import reduce_program
from torchrepro_minify.candidates.graph.passes.work import Work
from torchrepro_minify.candidates.graph.polish import polished, renamed
from torchrepro_minify.candidates.graph.program import Program, Tensor, Value, as_stored, program_from
from torchrepro_minify.candidates.sketch import Sketch
from torchrepro_minify.contract.report import GraphNode, Growth
from torchrepro_minify.pipeline.routes.driver import Driver
from torchrepro_minify.pipeline.routes.reduced import Draft, Reduced
from torchrepro_minify.pipeline.routes.shedding import Kept, Shedding, Shown, accepted_of, kept_of
from torchrepro_minify.pipeline.routes.vocabulary import Vocabulary
from torchrepro_minify.search.loop import OutOfTimeError, Search
from torchrepro_minify.search.prober import Evidence, Prober
from torchrepro_minify.symptoms.failure import Failure
from torchrepro_minify.symptoms.finding import Finding
from torchrepro_minify.wire.graphs import StoredGraph
from torchrepro_minify.wire.plan import Plan
from torchrepro_minify.wire.records import Compilation

_MAX_EMBEDDED_ELEMENTS, _MAX_ANNOUNCED_ELEMENTS = 2**20, 2**12
_MAX_DRAWN_STEPS, _WORTH_GUESSING = 60, 4


class _Graphs(Driver[Program]):
    def __init__(self, finding: Finding, prober: Prober) -> None:
        super().__init__(finding, prober)
        keeps_data, eager_raises = not self.failure.is_costly, self.failure.eager_raises
        self.bench = Bench(prober, self.frontend.graph_sketch, keeps_data=keeps_data, eager_raises=eager_raises)

    def sketch(self, candidate: Program) -> Sketch:
        return self.bench.sketch(candidate)

    def shown_as(self, candidate: Program, evidence: Evidence) -> Sketch:
        shown = candidate if evidence.difference else polished(candidate)
        return self.bench.sketch(_with_less_data(shown, _MAX_ANNOUNCED_ELEMENTS), final=True)

    def at(self, candidate: Program, stage: str | None) -> Program:
        return self.frontend.program_at(candidate, stage)

    def check(self, candidate: Program, failure: Failure | None = None, is_whole: bool = True) -> Evidence | None:
        found = super().check(candidate, failure, is_whole) if candidate.steps else None
        return found and replace(found, ops=candidate.ops)

    def reduce(self, search: Search[Program, Evidence]) -> bool:
        return reduce_program(Work(search, self.bench.values, self.bench.store))


def _with_less_data(program: Program, most: int) -> Program:
    is_large = sum(tensor.numel for tensor in program.tensors if tensor.fill == "data") > most
    return map_tensors(program, lambda _, tensor: ranged(tensor)) if is_large else program


def _variants(capture: StoredGraph, finding: Finding, failure: Failure, bench: Bench) -> Iterator[Program]:
    """The simplest way to call the graph first: once, with fixed sizes. Then with more of what the script did."""
    program = program_from(capture, finding.setup)
    backward = failure.loss if failure.backward else None
    wanted = [
        name for i, name in enumerate(program.outputs) if i in finding.differentiated or not finding.differentiated
    ]
    program = pruned(replace(program, backward=backward, outputs=tuple(dict.fromkeys(wanted))))
    leaves = map_tensors(program, lambda _, tensor: replace(tensor, leaf=True))
    if leaves != program and bench.values(replace(leaves, calls=leaves.calls[-1:])) is not None:
        program = leaves
    fixed = map_tensors(program, lambda _, tensor: replace(tensor, dynamic=()))
    once = replace(fixed, calls=fixed.calls[-1:])
    yield from failure.first_tries(once, bench)
    if not failure.needs_values:
        yield _with_less_data(once, 0)
    yield once
    yield replace(program, calls=program.calls[-1:])
    if len(fixed.calls) > 1:
        # A graph that needs gradients is cached only once its backward pass has run, so each call makes one or none.
        yield from [fixed] if backward else [map_tensors(fixed, lambda _, tensor: untracked(tensor)), fixed]
        yield replace(fixed, backward=fixed.backward or "sum")
    if not failure.is_costly:
        yield replace(once, calls=once.calls * 3)


def _shortcuts(program: Program, finding: Finding, failure: Failure, bench: Bench) -> Iterator[Program]:
    frontend = finding.frontend
    goes_further = frontend.last_stage(program.setup) not in (None, *frontend.earlier_stages)
    if failure.stage is None and goes_further and not failure.is_costly:
        # A fault that shows here needs no C++ compiler in any probe.
        yield frontend.program_at(program, list(frontend.earlier_stages)[-1])
    if program.ops >= _WORTH_GUESSING:
        yield from failure.guesses(program, bench, finding.report, finding.blamed)


def _starts(driver: _Graphs) -> Iterator[Program]:
    finding, failure, bench = driver.finding, driver.failure, driver.bench
    for capture in (form for graph in finding.graphs for form in (graph, graph.faithful) if form):
        tried: list[Program] = []
        for program in _variants(capture, finding, failure, bench):
            # Guesses are cut from a form that runs, and the first may lack values that it needs.
            is_for_guesses = not tried or (len(tried) == 1 and bench.values(tried[0]) is None)
            yield from _shortcuts(program, finding, failure, bench) if is_for_guesses else ()
            yield program
            tried.append(program)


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
    if shown.outputs:
        nodes.append(GraphNode(name="output", op="output", inputs=list(shown.outputs)))
    return tuple(nodes)


def _forms(
    program: Program, evidence: Evidence, failure: Failure, driver: _Graphs
) -> Iterator[tuple[Program, Evidence]]:
    """The most readable first. A check names values and sets a tolerance, so a form that has one is probed anew."""
    lighter = _with_less_data(program, _MAX_EMBEDDED_ELEMENTS)
    for form in dict.fromkeys([polished(lighter), lighter]):
        with contextlib.suppress(OutOfTimeError):
            if found := driver.check(form, failure) if evidence.difference else evidence:
                yield form, replace(found, ops=program.ops)
    yield program, evidence


def _without_data(shedding: Shedding[Program], store: DataStore) -> bool:
    """For a search that has not got as far as its inputs. Whether one attempt has shed the constants too."""
    start = shedding.shown
    bare = _with_less_data(start.candidate, 0)
    inventory = inventory_of(bare, store)
    made_up = stand_ins(shedding.telling(inventory), inventory)[0]
    if shedding.attempt_with(start, with_constants(bare, made_up, store), made_up, inventory):
        return True

    def accepts(names: Sequence[str]) -> bool:
        program = shedding.shown.candidate
        return shedding.attempt(map_tensors(program, lambda name, own: ranged(own) if name in names else own))

    columns = zip(start.candidate.inputs, zip(*start.candidate.calls, strict=True), strict=True)
    accepted_of([name for name, column in columns if any(getattr(v, "fill", "") == "data" for v in column)], accepts)
    return False


def _shed(shown: Shown[Program], is_reduced: bool, driver: _Graphs, words: Vocabulary) -> tuple[Shown[Program], Kept]:
    store = driver.bench.store
    shedding = Shedding(shown, driver.check, driver.prober, words)
    with contextlib.suppress(OutOfTimeError):
        if not is_reduced and count_elements(shown.candidate, store) and _without_data(shedding, store):
            return shedding.shown, Kept.NOTHING
    program = shedding.shown.candidate
    left = shedding.replace_constants(inventory_of(program, store), partial(with_constants, store=store))
    return shedding.shown, kept_of(left, count_elements(program, store, but=shedding.replaced))


def _drafts(search: Search[Program, Evidence], finished: bool, driver: _Graphs, words: Vocabulary) -> Iterator[Draft]:
    bench = driver.bench
    bench.prober.until = float("inf")  # The few runs that follow belong to verification.
    for rank, best in enumerate(driver.to_verify(search)):
        shown, kept = _shed(Shown(*best, driver.failure), finished and rank == 0, driver, words)
        program, evidence, failure = shown.candidate, shown.evidence, shown.failure
        try:
            known = all_values(program, (rank == 0 and bench.values(program)) or [{}])
        except OutOfTimeError:
            known = {}
        for form, found in itertools.islice(_forms(program, evidence, failure, driver), 1 if rank else None):
            yield Draft(
                failure.text(bench.sketch(form, final=True), found),
                found,
                tuple(step.op for step in program.steps if step.counts),
                tuple(step.origin for step in program.steps if step.counts),
                _drawing(program, known),
                kept,
                failure,
                has_margin=driver.margin(form, failure),
            )


def _growth(prober: Prober) -> list[Growth]:
    """What the probes that did end have shown of compile time against size."""
    runs = [run for plan, run in prober.finished if plan == Plan(mode="compiled") and run.passed]
    seconds = {run.ops: sum(record.seconds for record in run.all(Compilation)) for run in runs}
    return [Growth(size=size, seconds=round(seconds[size], 2)) for size in sorted(seconds)]


def follow(finding: Finding, prober: Prober, words: Vocabulary) -> Reduced | None:
    driver = _Graphs(finding, prober)
    if (opening := driver.first_to_show(_starts(driver))) is None:
        return None
    search, finished = driver.shrunk(*driver.staged(*opening, finding.frontend.last_stage(opening[0].setup)))
    growth = _growth(prober) if finding.report.hang else []
    drafts, best = _drafts(search, finished, driver, words), as_stored(search.best)
    return Reduced("graph", driver.failure, drafts, finished, growth, "ops" if growth else None, best=best)
