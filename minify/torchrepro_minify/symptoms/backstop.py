"""What the whole script computes and prints when really compiled, held against eager.

No list of aspects is complete, and the shadow run hides what follows from a fault. The yardstick here is eager with
other rounding: training amplifies that as it amplifies the compiler's.
"""

import math
from functools import partial

from torchrepro_minify.contract.report import Unchecked
from torchrepro_minify.frontends import frontend_at
from torchrepro_minify.frontends.frontend import Frontend
from torchrepro_minify.judge.variations import CHAOS, DISTURBED, DRIFT, Variation
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.symptoms.accuracy.examination import beyond_its_branches, in_a_whole_run
from torchrepro_minify.symptoms.accuracy.failure import WrongRun
from torchrepro_minify.symptoms.accuracy.story import Departure, Story, most_telling_first, unexcused
from torchrepro_minify.symptoms.symptom import Answer, Clear, NoTime, Symptom
from torchrepro_minify.wire.differences import BACKENDS_OWN, RESULT
from torchrepro_minify.wire.records import Compared, Introspected, Mismatched

_ULPS = (1, 1, 4, 4, 16, 16)
"""Of each run with other rounding. They come in mirrored pairs."""
_CALM = 1e-4
"""Two runs whose results are further apart than this have parted."""
_WHAT = "what the whole script computes"


def _frontend(runs: Runs) -> Frontend:
    return frontend_at(runs.compiled.lead, runs.compiled.calls)


def _obstacle(runs: Runs) -> Unchecked | None:
    has_room = runs.has_time_for("compiled") and runs.observer.progress.left > runs.eager.seconds
    if not (runs.has_run("shadow") and has_room) or "time" in (runs.whole.ending, runs.eager.ending):
        return NoTime(what=_WHAT, why="the budget has no room for a second run of it")
    if runs.whole.ending == "memory" or runs.whole.failed:
        return Unchecked(what=_WHAT, why="a second run of it did not get to the same end")
    return None


def _while_alike(runs: Runs, gaps: list[Departure], left_out: list[Unchecked]) -> list[Departure]:
    """From the call in which a tie went the other way, or other numbers were drawn, the runs may rightly part."""
    calls = [record.call for record in runs.shadow.all(Compared) if {"ties", "undefined"} & set(record.excuses)]
    calls += [record.differences[0].call for record in runs.shadow.all(Mismatched)]
    until = min([*calls, Story(runs.eager).parts_from(Story(runs.whole)) or math.inf])
    if math.isfinite(until):
        why = "ties, unset memory or other random numbers let the runs part there. Each graph was still compared"
        left_out.append(Unchecked(what=f"{_WHAT} from call {until} on", why=why))
    return unexcused(gap for gap in gaps if gap.event.call < until)


def _steady(runs: Runs, gaps: list[Departure], left_out: list[Unchecked]) -> list[Departure]:
    """Without what depends on clocks and unset memory, or on what the script reads of its own running."""
    steady = unexcused(gaps, [(DISTURBED, lambda: runs.disturbed)])
    if sum(gap.is_tensor for gap in steady) < sum(gap.is_tensor for gap in gaps):
        left_out.append(Unchecked(what=f"some of {_WHAT}", why="it differs between two eager runs as well"))
    if all(gap.is_tensor for gap in steady):
        return steady
    if not _frontend(runs).keeps_python:
        why = "an exported program is another object than its module"
    elif runs.disturbed.first(Introspected) or any(gap.path.startswith(BACKENDS_OWN) for gap in gaps):
        why = "it reads time, memory, strides or the compiler's state"
    else:
        return steady
    left_out.append(Unchecked(what="its output and plain variables", why=why))
    return [gap for gap in steady if gap.is_tensor]


def _beyond(runs: Runs, variation: Variation, gaps: list[Departure]) -> list[Departure]:
    moved = (partial(runs.moved, seed, ulps, runs.last_call) for seed, ulps in enumerate(_ULPS))
    return unexcused(gaps, ((variation, run) for run in moved))


def _beyond_rounding(runs: Runs, gaps: list[Departure], calm_until: float) -> list[Departure] | None:
    """None if there was no time to tell."""
    calm = [gap for gap in gaps if gap.event.call <= calm_until]
    first = Story(runs.moved(0, _ULPS[0], runs.last_call))
    if calm and all(first.spread(gap) is None for gap in calm):
        return None
    # After the runs have parted, a count or an index may differ in one of them and in none of the others.
    later = [gap for gap in gaps if gap.event.call > calm_until and math.isfinite(gap.error) and first.spread(gap)]
    return _beyond(runs, DRIFT, calm) or _beyond(runs, CHAOS, later)


def _lasting(runs: Runs, gaps: list[Departure]) -> list[Departure]:
    again = Story(runs.run_whole()) if gaps else None
    return most_telling_first([gap for gap in gaps if again and again.spread(gap)])


def examine(runs: Runs) -> Answer:
    compiled = runs.compiled
    if not compiled.has_returned or not compiled.lead.graphs or compiled.ending in ("hang", "memory"):
        return Clear()
    if runs.eager.failed or compiled.failed:  # How it ends has its own symptom.
        return Clear()
    if obstacle := _obstacle(runs):
        return obstacle
    left_out: list[Unchecked] = []
    every = list(Story(runs.eager).gaps(Story(runs.whole)))
    gaps = _steady(runs, _while_alike(runs, every, left_out), left_out)
    parted = (gap.event.call for gap in every if gap.is_tensor and RESULT in gap.path and gap.error > _CALM)
    if (beyond := _beyond_rounding(runs, gaps, next(parted, math.inf)) if gaps else []) is None:
        why = "it differs from eager, and the budget ran out before rounding was ruled in or out"
        return NoTime(what=_WHAT, why=why)
    if not (gaps := _lasting(runs, beyond)):
        return Clear(left_out=tuple(left_out))
    if isinstance(left := beyond_its_branches(runs, gaps), Unchecked):
        return left
    return in_a_whole_run(runs, left[0], _frontend(runs).words.script, None)


SYMPTOM = Symptom("backstop", examine, (WrongRun,), needs_own_runs=True)
