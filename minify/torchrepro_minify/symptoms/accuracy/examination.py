"""Reads the shadow run: each graph beside its eager twin, and the code that Dynamo rewrote beside the original."""

from dataclasses import replace
from functools import partial

from torchrepro_minify.candidates.graph.program import as_stored
from torchrepro_minify.candidates.setup import Setup
from torchrepro_minify.contract.report import Checked, Comparison, Report, Unchecked
from torchrepro_minify.frontends import frontend_at
from torchrepro_minify.frontends.frontend import Frontend
from torchrepro_minify.judge.variations import BRANCHES, DISTURBED, DRIFT
from torchrepro_minify.runtime.places import innermost
from torchrepro_minify.runtime.run import Process
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.search.loop import OutOfTimeError
from torchrepro_minify.symptoms.accuracy.closer import Look, looks_at_draws, looks_at_ops, stays_without_draws
from torchrepro_minify.symptoms.accuracy.excuses import innocent_differences
from torchrepro_minify.symptoms.accuracy.failure import (
    WORDS,
    WrongDraws,
    WrongResult,
    WrongRun,
    finite,
    recall,
    reported,
)
from torchrepro_minify.symptoms.accuracy.story import Departure, Story, most_telling_first, unexcused
from torchrepro_minify.symptoms.finding import Finding, calls_up_to
from torchrepro_minify.symptoms.symptom import Answer, Clear, NoTime, Symptom
from torchrepro_minify.wire.differences import BACKENDS_OWN, Difference
from torchrepro_minify.wire.records import Compared, Compilation, Foreseen, Mismatched, NotCompared, Traced
from torchrepro_minify.wire.sightings import Sighting

_MAX_HISTORY = 300


def checked(runs: Runs) -> Checked:
    """For each call, its comparison with the largest error over noise."""
    process = runs.shadow.lead
    worst = {r.call: r for r in sorted(process.all(Compared), key=lambda r: r.error / (r.noise or 1e-300))}
    history = [Comparison(call=c, error=finite(r.error), noise=finite(r.noise) or 0) for c, r in sorted(worst.items())]
    return Checked(
        calls=process.position.call,
        compared=len(worst),
        graphs=len(process.graphs),
        cut_short=runs.is_cut_short or runs.shadow.ending == "time",
        history=history[: _MAX_HISTORY - 1] + history[_MAX_HISTORY - 1 :][-1:],
    )


def _said(found: Difference, who: str, cause: str = "rounding") -> Report:
    accuracy = reported(found)
    beside = f", where {cause} explains {accuracy.noise:.1g}" if accuracy.error is not None and accuracy.noise else ""
    summary = f"In call {found.call}, {who} {WORDS[found.aspect]}: {found.detail}{beside}."
    return Report(verdict="accuracy", blame="torch", summary=summary, accuracy=accuracy)


def _report(runs: Runs, found: Difference, who: str) -> Report:
    location = innermost(runs.project, [found.site] if found.site else [])
    return _said(found, who).model_copy(update={"location": location, "checked": checked(runs)})


def _sighted(sighting: Sighting, _has_graph: bool) -> Finding | None:
    if (found := sighting.difference) is None:
        return None
    failure = WrongResult(channel=found.aspect, backward=found.in_backward, raises=found.eager_raises)
    return Finding(_said(found, Frontend.words.code), failure)


def _in_a_graph(runs: Runs, process: Process, record: Mismatched | Foreseen) -> Finding:
    found = record.differences[0]
    return Finding(
        _report(runs, found, frontend_at(process, found.call).words.code),
        WrongResult(channel=found.aspect, backward=found.in_backward, raises=found.eager_raises),
        found.call,
        Setup.at(process, found.call),
        [record.program] if record.program else [],
        calls=calls_up_to(process, found.call),
        differentiated=record.differentiated,
    )


def _foreseen(runs: Runs) -> Finding | None:
    if (record := runs.shadow.first(Foreseen)) is None:
        return None
    finding = _in_a_graph(runs, runs.shadow.owner(record), record)
    when = "It was measured after moving the parameters that start as one constant, which hides it at first."
    return finding.saying(summary=f"{finding.report.summary} {when}")


def in_a_whole_run(runs: Runs, gap: Departure, who: str, stage: str | None) -> Finding:
    found, process = gap.difference, runs.shadow.lead
    failure = WrongRun(
        stage=stage, channel=found.aspect, backward=gap.event.kind == "backward", raises=found.eager_raises
    )
    calls = sorted({*calls_up_to(process, found.call), max(1, found.call - 1)})
    return Finding(_report(runs, found, who), failure, found.call, Setup.at(process, found.call), calls=calls)


def _by_itself(runs: Runs, look: Look, kind: type[WrongResult]) -> Finding:
    assert look.difference and look.step
    found, process = replace(look.difference, call=look.call), runs.shadow.lead
    report = _said(found, f"`{look.step.op}`, compiled by itself,", kind.innocent_cause)
    return Finding(
        report.model_copy(update={"location": innermost(runs.project, look.step.origin), "checked": checked(runs)}),
        kind(channel=found.aspect, backward=found.in_backward),
        look.call,
        look.programs[0].setup,
        list(map(as_stored, look.programs)),
        stack=list(look.step.origin),
        calls=calls_up_to(process, look.call),
    )


def _in_graphs(runs: Runs) -> Finding | Unchecked | None:
    doubt = None
    for record in runs.shadow.all(Mismatched):
        finding = _in_a_graph(runs, runs.shadow.owner(record), record)
        if not record.differences[0].may_be_random or (stays := stays_without_draws(runs, record, finding.setup)):
            return finding
        if stays is None:
            why = "it differs from eager, and its random numbers could not be taken out to see whether they are why"
            doubt = Unchecked(what=f"a graph in call {finding.call}", why=why)
    return doubt


def _closer(runs: Runs) -> Finding | Clear:
    """With what it could not look at."""
    left_out, has_fair_draws = list[Unchecked](), False
    for look in looks_at_ops(runs):
        if look.difference:
            return _by_itself(runs, look, WrongResult)
        what = f"errors in call {look.call} that are no larger than its noise"
        if not look.was_compared and all(item.what != what for item in left_out):
            left_out.append(Unchecked(what=what, why="its ops could not be compared one by one"))
    for look in looks_at_draws(runs):
        if look.difference:
            return _by_itself(runs, look, WrongDraws)
        has_fair_draws |= look.was_compared
    if runs.draws_random_numbers and not has_fair_draws:
        why = "its draws are too few for statistics, or could not be made by themselves"
        left_out.append(Unchecked(what="the compiler's own random generator", why=why))
    innocent = innocent_differences(runs.shadow, has_fair_draws)
    done = checked(runs).model_copy(update={"differences": list(innocent.values())})
    sentence = f"Compiled agrees with eager, to within rounding, in the {done.compared} of {done.calls} calls compared."
    if innocent:
        sentence += f" Numbers can still differ between the two, through {', '.join(innocent)}."
    return Clear(sentence, {"checked": done}, tuple(left_out))


def beyond_its_branches(runs: Runs, gaps: list[Departure]) -> list[Departure] | Unchecked:
    """Code that asks whether it is being compiled may mean to differ, if that answer alone moves it as far."""
    asks = any(graph.asks_whether_compiling for graph in runs.shadow.all(Traced))
    if left := unexcused(gaps, [(BRANCHES, lambda: runs.as_if_compiling)]) if asks else gaps:
        return left
    why = "eager differs as much once `is_compiling` says yes, so a branch on that is why, and may be meant"
    return Unchecked(what=f"call {gaps[0].event.call}, after which {gaps[0].difference.detail}", why=why)


def _in_dynamo(runs: Runs) -> Answer | None:
    """The graphs ran in eager, so a call that both runs went into alike must leave them alike."""
    gaps = [gap for gap in Story(runs.eager).gaps(Story(runs.shadow)) if not gap.drift]
    gaps = [gap for gap in gaps if not gap.path.startswith(BACKENDS_OWN)]
    if not (gaps := most_telling_first(unexcused(gaps, [(DISTURBED, lambda: runs.disturbed)]))):
        return None
    if isinstance(left := beyond_its_branches(runs, gaps), Unchecked):  # Another branch may only round otherwise.
        moved = ((DRIFT, partial(runs.moved, seed, 1, runs.last_call)) for seed in range(2))
        return left if unexcused(gaps, moved) else None
    frontend = frontend_at(runs.shadow.lead, left[0].event.call)
    return in_a_whole_run(runs, left[0], "the code that Dynamo rewrote", frontend.evident_stage(False, ()))


def _not_compared(runs: Runs) -> Unchecked | None:
    shadow = runs.shadow
    if record := shadow.first(NotCompared):
        return Unchecked(what=f"graph {record.graph + 1}", why=record.why)
    if shadow.ending == "time" and not runs.is_cut_short:
        return NoTime(what=f"the calls from {shadow.calls} to {runs.compiled.calls}", why="the budget ran out")
    if not shadow.first(Compared) or shadow.ending == "memory" or (shadow.failed and not runs.compiled.failed):
        return Unchecked(what="the compiled graphs", why="the comparing run ended early; shadow.log has its output")
    return None


def examine(runs: Runs) -> Answer:
    compiled = runs.compiled
    if not compiled.has_returned or not compiled.first(Compilation) or compiled.ending in ("hang", "memory"):
        return Unchecked(what="the results", why="no compiled call gave any to compare")
    if not runs.has_time_for("shadow"):
        why = f"comparing them would compile again, and the budget has no room for that after {compiled.seconds:.0f} s"
        return NoTime(what="the results", why=why)
    try:
        if isinstance(doubt := _in_graphs(runs), Finding):
            return doubt
        if isinstance(in_python := _in_dynamo(runs), Finding):
            return in_python
        closer = _foreseen(runs) or _not_compared(runs) or _closer(runs)
        return closer if isinstance(closer, Finding) else in_python or doubt or closer
    except OutOfTimeError:
        return NoTime(what="what rounding and random numbers could hide", why="the budget ran out")


SYMPTOM = Symptom(
    "accuracy", examine, (WrongResult, WrongDraws, WrongRun), recall, needs_own_runs=True, sighted=_sighted
)
