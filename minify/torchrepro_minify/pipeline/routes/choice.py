"""Tries the routes in turn, until one gives a repro that verifies."""

import contextlib
from dataclasses import dataclass, replace

from torchrepro_minify.candidates.text import comment, formatted
from torchrepro_minify.pipeline.case import OUT_OF_TIME, Case
from torchrepro_minify.pipeline.routes import graph, minifier, source
from torchrepro_minify.pipeline.routes.reduced import Draft, Reduced
from torchrepro_minify.pipeline.routes.variables import Variables, with_variables
from torchrepro_minify.pipeline.verify import Proof, verify
from torchrepro_minify.runtime.cuda_mapping import INTERPRETER
from torchrepro_minify.runtime.interpreter import Interpreter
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
    if case.finding.loop:
        fitting.reverse()
    if failure.stage != "dynamo" and minifier.settings_for(failure, case.finding.frontend):
        fitting.append("torch")
    return list(dict.fromkeys(fitting if asked == "auto" else [asked, *fitting]))


def _verified(case: Case, reduced: Reduced, draft: Draft) -> Outcome:
    heading = comment(f"torch {case.interpreter.facts.torch}: {reduced.failure.heading(draft.evidence)}")
    text = f"{heading}\n{formatted(with_variables(draft.text, draft.variables))}"
    proof = verify(case.interpreter, text, reduced.failure, case.finding.frontend, draft.has_margin)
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


def _with_fewest_variables(case: Case, outcome: Outcome) -> Outcome:
    for variable in outcome.draft.variables if outcome.proof.verified else ():
        others = tuple(item for item in outcome.draft.variables if item != variable)
        if case.interpreter.progress.left > 0:
            fewer = _verified(case, outcome.reduced, replace(outcome.draft, variables=others))
            outcome = fewer if fewer.proof.verified else outcome
    return outcome


def reproduce(case: Case) -> Outcome | None:
    """Most faults need none of the environment, so it is brought in only when nothing shows without it."""
    variables, notes = case.finding.setup.variables, len(case.notes)
    is_needed = INTERPRETER.items() <= set(variables)
    if not is_needed and ((outcome := _by_any_route(case, case.interpreter, ())) or not variables):
        return outcome
    del case.notes[notes:]
    case.interpreter.progress.log(f"Trying with {', '.join(name for name, _ in variables)} set.")
    with contextlib.closing(case.interpreter.with_variables(dict(variables))) as interpreter:
        outcome = _by_any_route(case, interpreter, variables)
    return outcome and _with_fewest_variables(case, outcome)


def _by_any_route(case: Case, interpreter: Interpreter, variables: Variables) -> Outcome | None:
    progress, unverified = case.interpreter.progress, None
    order = _order(case)
    for name in order:
        progress.begin("capture")
        try:
            reduced = _ROUTES[name](case, Prober(interpreter, case.finding.frontend.control))
        except OutOfTimeError:
            case.notes.append(OUT_OF_TIME)
            break
        if reduced is None:
            progress.log(f"The {name} route has no candidate that shows the fault.")
            if name == order[0]:
                case.notes.append(f"The {name} route had no candidate that shows the fault.")
            continue
        outcome = proven(case, replace(reduced, drafts=(replace(d, variables=variables) for d in reduced.drafts)))
        if outcome.proof.verified:
            return outcome
        unverified = unverified or outcome
    return unverified
