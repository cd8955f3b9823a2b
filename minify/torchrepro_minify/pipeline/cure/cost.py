"""The graphs and the time of a warm step, in eager, compiled and cured."""

from collections import Counter

from torchrepro_minify.contract.report import Graphs, StepTimes
from torchrepro_minify.runtime.run import Process, Run
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.runtime.watch import Limits
from torchrepro_minify.symptoms.finding import Finding
from torchrepro_minify.symptoms.timings import steady_calls
from torchrepro_minify.wire.records import Differentiated, Raced, Timed

_SHARE = 0.3
"""Of what is left of the budget, for each run."""


def _graphs_up_to(run: Run, call: int) -> int:
    return sum(graph.call <= call for graph in run.lead.graphs)


def graphs(fault: Finding, stage: str | None, cured: Runs) -> Graphs:
    """Where the fault ends the script, Dynamo alone tells how many it would have made."""
    assert fault.runs
    faulty, calls, observer = fault.runs.compiled, cured.compiled.calls, fault.runs.observer
    if fault.report.verdict in ("crash", "hang", "memory") and fault.setup.frontend == "compile":
        if stage == "dynamo":
            return Graphs(cured=_graphs_up_to(cured.compiled, calls))
        limits = Limits(_SHARE * observer.progress.left)
        faulty = observer.run("compiled", limits, cold=False, overrides={"backend": "eager"}, last_call=calls)
    calls = min(calls, faulty.calls)
    return Graphs(compiled=_graphs_up_to(faulty, calls) or None, cured=_graphs_up_to(cured.compiled, calls))


def _calls_per_step(process: Process, is_compile: bool) -> dict[int, float]:
    """A warm call of each function, with how often a step calls that. A step ends with a backward pass, if any does."""
    records, steady = process.all(Timed), steady_calls(process)
    counts = Counter(record.name for record in records if not record.is_backward)
    last = {record.name: record.call for record in records if not record.is_backward} if is_compile else {}
    calls = last | {name: min(own) for name, own in steady.items()}
    steps = sum(record.is_backward for record in records) or max(counts.values(), default=1)
    return {call: counts[name] / steps for name, call in calls.items()}


def _race(runs: Runs, weights: dict[int, float], one_thread: bool | None) -> list[Raced]:
    limits, backward = Limits(_SHARE * runs.observer.progress.left), bool(runs.compiled.first(Differentiated))
    run = runs.observer.run("race", limits, cold=False, calls=list(weights), backward=backward, one_thread=one_thread)
    races = next((own for process in run.processes if (own := process.all(Raced))), [])
    return races if len(races) == len(weights) else []


def _in_own_steps(run: Run) -> float | None:
    """For a call that cannot be repeated, as one that fills a cache: the fastest of the script's own."""
    weights, steady = _calls_per_step(run.lead, False), steady_calls(run.lead).values()
    return round(1e3 * sum(weights[min(own)] * min(own.values()) for own in steady), 3) or None


def step_times(fault: Finding, cured: Runs) -> StepTimes:
    """Each side is timed in turn with eager. The machine's load changes between the two runs, so eager scales them."""

    def milliseconds(races: list[Raced]) -> tuple[float, float]:
        sides = [(weights[race.call] * race.eager, weights[race.call] * race.compiled) for race in races]
        return 1e3 * sum(side[0] for side in sides), 1e3 * sum(side[1] for side in sides)

    assert fault.runs
    weights = _calls_per_step(cured.compiled.lead, fault.setup.frontend == "compile")
    if not weights or not (after := _race(cured, weights, None)):
        eager, compiled = (_in_own_steps(run) for run in (cured.eager, fault.runs.compiled))
        return StepTimes(eager=eager, compiled=compiled, cured=_in_own_steps(cured.compiled))
    eager, with_the_patch = milliseconds(after)
    lets_steps_end = fault.report.verdict in ("accuracy", "recompile", "slow")
    before = (
        milliseconds(races) if lets_steps_end and (races := _race(fault.runs, weights, after[0].one_thread)) else None
    )
    compiled = before and round(before[1] * eager / before[0], 3)
    return StepTimes(eager=round(eager, 3), compiled=compiled, cured=round(with_the_patch, 3))
