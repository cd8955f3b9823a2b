"""A fault that only the graphs in the user's compile cache give.

A job compiles afresh, since a cached graph could hide a fault. Where that shows none, the user's graphs are tried too.
"""

from collections.abc import Callable
from functools import partial

from torchrepro_minify.contract.report import Report, Unchecked
from torchrepro_minify.judge.variations import DISTURBED
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.symptoms.accuracy.story import Story, most_telling_first, unexcused
from torchrepro_minify.symptoms.finding import Finding
from torchrepro_minify.symptoms.symptom import NoTime

_WHAT = "the graphs in your compile cache"
_MEND = "Compiled afresh, it shows no fault, so the cache is stale. Delete it, or set TORCHINDUCTOR_CACHE_DIR anew."


def _departure(own: Runs, theirs: Runs) -> str | Unchecked | None:
    """Only in a call that both runs went into alike. Two sound compilations may round differently, and so part."""
    if (cached := theirs.again("compiled", last_call=own.last_call)).failed:
        return "the script fails"
    fresh = own.compiled if own.tells_all else own.again("compiled")
    gaps = [gap for gap in Story(fresh).gaps(Story(cached)) if gap.is_tensor and not gap.drift]
    if gaps := unexcused(gaps, [(DISTURBED, partial(own.again, "compiled", disturbed=True))]):
        found = most_telling_first(gaps)[0].difference
        return f"in call {found.call}, {found.detail}"
    return NoTime(what=_WHAT, why="the budget ran out") if "time" in (cached.ending, fresh.ending) else None


def with_the_users_graphs(own: Runs, examined: Callable[[Runs], object]) -> Report | Unchecked | None:
    """For a script that has shown no fault. There is no repro of one that is found here, since it needs the cache."""
    if own.compiled.failed or (observer := own.observer.on_the_users_graphs()) is None:
        return None
    if not own.has_time_for("compiled"):
        return NoTime(what=_WHAT, why="the budget has no room for a run with them")
    observer.progress.log("Running it with the graphs in your own compile cache.")
    if not isinstance(departure := _departure(own, theirs := Runs(observer, patient=False)), str):
        return departure
    if isinstance(found := examined(theirs), Finding) and found.failure:
        summary = f"Only with {_WHAT}: {found.report.summary} {_MEND}"
        return found.report.model_copy(update={"summary": summary, "blame": None})
    summary = f"With {_WHAT}, and only then, {departure}. {_MEND}"
    return Report(verdict="inconclusive", summary=summary)
