"""Tries the routes in turn, until one gives a repro that verifies."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from torchrepro_minify.contract.options import JobOptions
from torchrepro_minify.diagnose.finding import Finding, captures_of
from torchrepro_minify.runtime.observer import Observer
from torchrepro_minify.search.prober import Prober
from torchrepro_minify.search.loop import OutOfTimeError
from torchrepro_minify.candidates.text import comment, formatted
from torchrepro_minify.pipeline.verify import Proof, verify
from torchrepro_minify.pipeline.routes import graph, minifier, source
from torchrepro_minify.pipeline.routes.reduced import Draft, Reduced
from torchrepro_minify.runtime.interpreter import Interpreter
from torchrepro_minify.runtime.watch import Limits
from torchrepro_minify.pipeline.routes.openings import Opening

_RERUN_SHARE = 0.25


@dataclass(frozen=True)
class Case:
    """A fault, and what there is to reproduce it from. A capture has no script to observe, only its openings."""

    finding: Finding
    options: JobOptions
    interpreter: Interpreter
    observer: Observer | None
    openings: Callable[[], Iterator[Opening]]
    artifacts: dict[str, str]
    notes: list[str]


@dataclass(frozen=True)
class Outcome:
    reduced: Reduced
    draft: Draft
    text: str
    proof: Proof


def with_later_inputs(finding: Finding, observer: Observer | None) -> Finding | None:
    """The inputs of a graph's first run are always kept. A fault in a later run may need that run's own."""
    if finding.rerun_at is None or observer is None:
        return None
    limits = Limits(observer.options.budget * _RERUN_SHARE)
    run = observer.run(
        "compiled", limits, defaults=observer.interpreter.facts.defaults, capture_at=list(finding.rerun_at)
    )
    return replace(finding, graphs=captures_of(run.lead, finding.rerun_at[0]))


def _graph(case: Case, prober: Prober) -> Reduced | None:
    if found := graph.follow(case.finding, prober):
        return found
    later = with_later_inputs(case.finding, case.observer)
    return graph.follow(later, prober) if later else None


def _source(case: Case, prober: Prober) -> Reduced | None:
    return source.follow(case.finding, case.openings(), prober)


def _torch(case: Case, prober: Prober) -> Reduced | None:
    if case.observer is None:
        return None
    return minifier.follow(case.finding, case.observer, prober, case.artifacts, case.notes)


_ROUTES = {"graph": _graph, "source": _source, "torch": _torch}


def _order(case: Case) -> list[str]:
    options, failure = case.options, case.finding.failure
    assert failure
    asked = "torch" if options.repro_after or options.repro_level else options.route
    in_a_graph = failure.kind in ("crash", "accuracy") and failure.stage != "dynamo"
    fitting = ["graph"] * bool(case.finding.graphs) + ["source"] + ["torch"] * in_a_graph
    return list(dict.fromkeys([asked] * (asked != "auto") + fitting))


def _heading(case: Case, draft: Draft) -> str:
    report, mismatch = case.finding.report, draft.evidence.mismatch
    if report.error:
        what = f"{report.error.type}: {report.error.message}".removesuffix(": ")
    elif report.accuracy:
        detail = mismatch["detail"] if mismatch else getattr(draft.evidence.divergence, "detail", "")
        what = f"wrong {mismatch['channel'] if mismatch else report.accuracy.channel} when compiled: {detail}"
    else:
        what = {
            "hang": "compiling or running this does not end",
            "memory": "compiled, this needs far more memory than in eager",
            "recompile": "this is compiled again and again",
            "slow": "compiled, this is slower than in eager",
        }[report.verdict]
    return comment(f"torch {case.interpreter.facts.torch}: {what}")


def _verified(case: Case, reduced: Reduced, draft: Draft) -> Outcome:
    text = f"{_heading(case, draft)}\n{formatted(draft.text)}"
    proof = verify(case.interpreter, text, case.finding.report)
    statement = f"import {proof.unloaded}\n"
    if proof.unloaded and statement not in draft.text and case.interpreter.progress.left > 0:
        mended = _verified(case, reduced, replace(draft, text=statement + draft.text))
        if mended.proof.verified:
            return mended
    return Outcome(reduced, draft, text, proof)


def proven(case: Case, reduced: Reduced) -> Outcome:
    progress = case.interpreter.progress
    progress.begin("verify")
    outcomes = []
    for draft in {draft.text: draft for draft in reduced.drafts}.values():
        outcomes.append(_verified(case, reduced, draft))
        if outcomes[-1].proof.verified:
            return outcomes[-1]
        progress.log(f"A candidate did not verify. {outcomes[-1].proof.caveat}")
        if progress.left < 0:
            break
    return outcomes[0]


def reproduce(case: Case) -> Outcome | None:
    progress, unverified = case.interpreter.progress, None
    order = _order(case)
    for name in order:
        progress.begin("capture")
        try:
            reduced = _ROUTES[name](case, Prober(case.interpreter))
        except OutOfTimeError:
            case.notes.append("The job was stopped, or its budget ran out, before a candidate showed the fault.")
            break
        if reduced is None:
            progress.log(f"The {name} route has no candidate that shows the fault.")
            case.notes.extend([f"The {name} route had no candidate that shows the fault."] * (name == order[0]))
            continue
        outcome = proven(case, reduced)
        if outcome.proof.verified:
            return outcome
        unverified = unverified or outcome
    return unverified
