"""Tries the routes in turn, until one gives a repro that verifies."""

from dataclasses import dataclass, replace

from torchrepro_minify.candidates.text import comment, formatted
from torchrepro_minify.pipeline.case import Case
from torchrepro_minify.pipeline.routes import graph, minifier, source
from torchrepro_minify.pipeline.routes.reduced import Draft, Reduced
from torchrepro_minify.pipeline.verify import Proof, verify
from torchrepro_minify.search.loop import OutOfTimeError
from torchrepro_minify.search.prober import Prober


@dataclass(frozen=True)
class Outcome:
    reduced: Reduced
    draft: Draft
    text: str
    proof: Proof


def _graph(case: Case, prober: Prober) -> Reduced | None:
    if found := graph.follow(case.finding, prober):
        return found
    later = case.with_later_inputs()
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
    fitting = ["graph", "source"] if case.finding.graphs else ["source"]
    if failure.torch_settings() and failure.stage != "dynamo" and case.finding.frontend.can_lift:
        fitting.append("torch")
    return list(dict.fromkeys(fitting if asked == "auto" else [asked, *fitting]))


def _verified(case: Case, reduced: Reduced, draft: Draft) -> Outcome:
    heading = comment(f"torch {case.interpreter.facts.torch}: {reduced.failure.heading(draft.evidence)}")
    text = f"{heading}\n{formatted(draft.text)}"
    proof = verify(case.interpreter, text, reduced.failure, case.finding.frontend)
    statement = f"import {proof.unloaded}\n"
    if proof.unloaded and statement not in draft.text and case.interpreter.progress.left > 0:
        mended = _verified(case, reduced, replace(draft, text=statement + draft.text))
        if mended.proof.verified:
            return mended
    return Outcome(reduced, draft, text, proof)


def proven(case: Case, reduced: Reduced) -> Outcome:
    progress = case.interpreter.progress
    progress.begin("verify")
    outcomes: list[Outcome] = []
    for draft in reduced.drafts:
        if any(draft.text == outcome.draft.text for outcome in outcomes):
            continue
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
            reduced = _ROUTES[name](case, Prober(case.interpreter, case.finding.frontend.control))
        except OutOfTimeError:
            case.notes.append("The job was stopped, or its budget ran out, before a candidate showed the fault.")
            break
        if reduced is None:
            progress.log(f"The {name} route has no candidate that shows the fault.")
            if name == order[0]:
                case.notes.append(f"The {name} route had no candidate that shows the fault.")
            continue
        outcome = proven(case, reduced)
        if outcome.proof.verified:
            return outcome
        unverified = unverified or outcome
    return unverified
