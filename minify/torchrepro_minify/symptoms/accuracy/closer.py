"""Looks at a graph's ops one by one, where the whole graph cannot tell: under large noise, and at its random draws."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from torchrepro_minify.candidates.graph.bench import Bench
from torchrepro_minify.candidates.graph.derandomise import derandomised
from torchrepro_minify.candidates.graph.edits import pruned, writable
from torchrepro_minify.candidates.graph.program import Program, Step, Values, program_from
from torchrepro_minify.candidates.graph.render import named_in
from torchrepro_minify.candidates.graph.surveys import (
    Survey,
    cut_out,
    survey_of_draws,
    survey_of_random_gradients,
    surveys,
)
from torchrepro_minify.candidates.setup import Setup
from torchrepro_minify.frontends import FRONTENDS
from torchrepro_minify.runtime.run import Run
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.search.prober import Prober
from torchrepro_minify.wire.differences import Difference
from torchrepro_minify.wire.graphs import StoredGraph
from torchrepro_minify.wire.plan import Plan
from torchrepro_minify.wire.records import Compared, Doubted, Kept, Mismatched, NotCompared, Traced

_OF_NUMBERS = ["value", "gradient"]
_MOST_GRAPHS = 4
"""Each look costs a compilation, and a script with many graph breaks doubts them all for one reason."""


@dataclass(frozen=True)
class Look:
    """What a few of a graph's ops did when they were compiled by themselves."""

    call: int
    was_compared: bool = False
    difference: Difference | None = None
    step: Step | None = None
    programs: tuple[Program, ...] = ()
    """That show the difference, the smallest first."""


def _bench(runs: Runs, setup: Setup) -> Bench:
    frontend = FRONTENDS[setup.frontend]
    return Bench(Prober(runs.observer.interpreter, frontend.control), frontend.graph_sketch)


def _last_call_of(graph: StoredGraph, setup: Setup, backward: bool) -> Program:
    program = pruned(program_from(graph, setup))
    return replace(program, calls=program.calls[-1:], backward="random" if backward else None)


def _shadowed(program: Program, bench: Bench, sought: list[str], own_draws: bool = False) -> Run:
    return bench.prober.compiled(bench.sketch(program).plain(), Plan(mode="shadow", sought=sought, own_draws=own_draws))


def _was_compared(run: Run) -> bool:
    return run.passed and bool(run.first(Compared)) and not run.first(NotCompared)


def _differences(run: Run) -> list[Difference]:
    return [item for record in run.all(Mismatched) for item in record.differences if not item.may_be_random]


def stays_without_draws(runs: Runs, record: Mismatched, setup: Setup) -> bool | None:
    """Whether a mismatch stays once the graph draws nothing. None if that cannot be tried."""
    found, bench = record.differences[0], _bench(runs, setup)
    plain = record.program and derandomised(_last_call_of(record.program, setup, found.in_backward), bench)
    if not plain or not plain.steps:
        return False if plain else None
    run = _shadowed(plain, bench, list({found.aspect, "mutation" if found.aspect == "value" else "value"}))
    return True if run.first(Mismatched) else False if _was_compared(run) else None


def _in_surveys(program: Program, values: Values, made: Iterable[Survey], call: int, bench: Bench) -> Look:
    was_compared = False
    for survey, pieces in made:
        run = _shadowed(survey, bench, _OF_NUMBERS)
        for found in _differences(run):
            for piece in (pieces[name] for name in named_in(survey, found)):
                return Look(call, True, found, piece[-1], (cut_out(program, piece, values), survey))
        was_compared |= _was_compared(run)
    return Look(call, was_compared)


def _at_ops(runs: Runs, record: Doubted) -> Iterator[Look]:
    """Random ops are compiled apart, since giving them eager's numbers skips a pass that the others must go through."""
    setup = Setup.at(runs.shadow.owner(record), record.call)
    bench, whole = _bench(runs, setup), _last_call_of(record.program, setup, bool(record.differentiated))
    if not (plain := derandomised(whole, bench)) or not (values := bench.values(plain)):
        yield Look(record.call)
        return
    yield _in_surveys(plain, values, surveys(plain, values), record.call, bench)
    if whole.backward and any(step.draws for step in whole.steps):
        if not (values := writable(whole, bench.values(whole) or [])):
            yield Look(record.call)
        elif (survey := survey_of_random_gradients(whole, values))[0].steps:
            yield _in_surveys(whole, values, [survey], record.call, bench)


def looks_at_ops(runs: Runs) -> Iterator[Look]:
    """One that is differentiated shows its values too."""
    doubts = sorted(runs.shadow.all(Doubted), key=lambda record: bool(record.differentiated))
    for record in list({record.graph: record for record in doubts}.values())[:_MOST_GRAPHS]:
        runs.observer.progress.log(f"Rounding could hide a fault in call {record.call}. Comparing its ops one by one.")
        yield from _at_ops(runs, record)


def _at_draws(program: Program, call: int, bench: Bench) -> Look:
    if not (values := bench.values(program)):
        return Look(call)
    survey = survey_of_draws(program, values)
    run = _shadowed(survey, bench, ["value"], own_draws=True)
    for found in _differences(run):
        guilty = pruned(replace(survey, outputs=tuple(dict.fromkeys(named_in(survey, found)))))
        return Look(call, True, found, guilty.steps[-1], (guilty, survey))
    return Look(call, _was_compared(run) and any("random" in record.excuses for record in run.all(Compared)))


def looks_at_draws(runs: Runs) -> Iterator[Look]:
    """The shadow run gives the compiler eager's generator, so its own is tried here, once for each kind of op."""
    process, seen = runs.compiled.lead, set[str]()
    calls = {record.graph: record.call for record in process.all(Traced)}
    for record in process.all(Kept) if runs.draws_random_numbers else ():
        setup = Setup.at(process, call := calls.get(record.graph, 1))
        program = _last_call_of(record.program, setup, False)
        if setup.frontend == "compile" and (kinds := {step.op for step in program.steps if step.draws} - seen):
            seen |= kinds
            runs.observer.progress.log("Comparing the compiler's random numbers with eager's.")
            yield _at_draws(program, call, _bench(runs, setup))
