"""Tries the routes in turn, until one gives a repro that verifies."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from torchrepro_minify.candidates.constants.finding import Constant, Inventory, Replacements
from torchrepro_minify.candidates.constants.inventing import stand_ins
from torchrepro_minify.candidates.text import comment, formatted
from torchrepro_minify.pipeline.case import Case
from torchrepro_minify.pipeline.routes import graph, minifier, source
from torchrepro_minify.pipeline.routes.credit import credit, installed
from torchrepro_minify.pipeline.routes.reduced import Draft, Reduced
from torchrepro_minify.pipeline.routes.shedding import Kept, accepted_of, requoted
from torchrepro_minify.pipeline.routes.variables import Variables, private_values, with_variables
from torchrepro_minify.pipeline.routes.vocabulary import Vocabulary
from torchrepro_minify.pipeline.verify import Proof, verify
from torchrepro_minify.runtime.cuda_mapping import INTERPRETER
from torchrepro_minify.runtime.interpreter import Interpreter
from torchrepro_minify.runtime.sources import third_party_imports
from torchrepro_minify.search.loop import OutOfTimeError, surviving
from torchrepro_minify.search.prober import Prober
from torchrepro_minify.symptoms.failure import Failure


@dataclass(frozen=True)
class Outcome:
    reduced: Reduced
    draft: Draft
    text: str
    proof: Proof
    requires: list[str]
    """The libraries that it imports, pinned."""
    credits: list[str]

    @property
    def failure(self) -> Failure:
        """As the text shows it. The fingerprint is that of `reduced.failure`, which no made-up value has changed."""
        return self.draft.failure or self.reduced.failure


def _graph(case: Case, prober: Prober, words: Vocabulary) -> Reduced | None:
    if found := graph.follow(case.finding, prober, words):
        return found
    later = case.with_later_inputs()
    return graph.follow(later, prober, words) if later else None


def _source(case: Case, prober: Prober, words: Vocabulary) -> Reduced | None:
    return source.follow(case.finding, case.openings(), prober, words)


def _torch(case: Case, prober: Prober, words: Vocabulary) -> Reduced | None:
    if case.observer is None:
        return None
    return minifier.follow(case.finding, case.observer, prober, words, case.artifacts, case.notes)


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
    failure = draft.failure or reduced.failure
    heading = comment(f"torch {case.interpreter.facts.torch}: {failure.heading(draft.evidence)}")
    imports = third_party_imports(draft.text)
    found = installed([*imports, *draft.lenders], case.interpreter)
    requires, credits = [found.requirements[name] for name in imports], [credit(name, found) for name in draft.lenders]
    remarks = map(comment, [*[f"pip install {' '.join(requires)}"] * bool(requires), *credits])
    text = "\n".join([heading, *remarks, formatted(with_variables(draft.text, draft.variables))])
    proof = verify(case.interpreter, text, failure, case.finding.frontend, draft.has_margin)
    statement = f"import {proof.unloaded}\n"
    if proof.unloaded and statement not in draft.text and case.interpreter.progress.left > 0:
        mended = _verified(case, reduced, replace(draft, text=statement + draft.text))
        if mended.proof.verified:
            return mended
    return Outcome(reduced, draft, text, proof, requires, credits)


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


def _with_made_up(case: Case, outcome: Outcome, made_up: dict[Constant, Constant]) -> Outcome:
    draft = outcome.draft
    variables = tuple((name, str(made_up.get(value, value))) for name, value in draft.variables)
    evidence = replace(draft.evidence, message=requoted(draft.evidence.message, made_up))
    failure = outcome.failure.reworded(evidence.message) if evidence != draft.evidence else outcome.failure
    return _verified(case, outcome.reduced, replace(draft, variables=variables, evidence=evidence, failure=failure))


def _with_made_up_variables(case: Case, outcome: Outcome, words: Vocabulary) -> Outcome:
    """The first try is made however late it is. A repro that is not verified anyway keeps no value."""
    values = private_values(outcome.draft.variables, words)
    left = list(values)

    def accepts(some: Sequence[str], choice: Replacements) -> bool:
        nonlocal outcome
        if case.interpreter.progress.left <= 0 and (choice, len(some)) != (choices[0], len(values)):
            return False
        tried = _with_made_up(case, outcome, {value: choice[value] for value in some})
        if is_accepted := tried.proof.verified or not outcome.proof.verified:
            outcome, left[:] = tried, [value for value in left if value not in some]
        return is_accepted

    choices = stand_ins(values, Inventory.of([outcome.draft.text]))
    for choice in choices:
        accepted_of([value for value in left if value in choice], partial(accepts, choice=choice))
    return replace(outcome, draft=replace(outcome.draft, kept=Kept.DATA)) if left else outcome


def reproduce(case: Case) -> Outcome | None:
    """Most faults need none of the environment, so it is brought in only when nothing shows without it."""
    variables, notes = case.finding.setup.variables, len(case.notes)
    words = Vocabulary(case)
    is_needed = INTERPRETER.items() <= set(variables)
    if not is_needed and ((outcome := _by_any_route(case, case.interpreter, (), words)) or not variables):
        return outcome
    del case.notes[notes:]
    case.interpreter.progress.log(f"Trying with {', '.join(name for name, _ in variables)} set.")
    with contextlib.closing(case.interpreter.with_variables(dict(variables))) as interpreter:
        outcome = _by_any_route(case, interpreter, variables, words)
    return outcome and _with_made_up_variables(case, _with_fewest_variables(case, outcome), words)


def _by_route(
    name: str, case: Case, prober: Prober, variables: Variables, words: Vocabulary, is_first: bool
) -> Outcome | None:
    prober.progress.begin("capture")
    with surviving(prober.progress.slipped):
        if reduced := _ROUTES[name](case, prober, words):
            return proven(case, replace(reduced, drafts=(replace(d, variables=variables) for d in reduced.drafts)))
        prober.progress.log(f"The {name} route has no candidate that shows the fault.")
        if is_first:
            case.notes.append(f"The {name} route had no candidate that shows the fault.")
        return None
    case.notes.append(f"The {name} route was ended by an error in torchrepro itself.")
    return None


def _by_any_route(case: Case, interpreter: Interpreter, variables: Variables, words: Vocabulary) -> Outcome | None:
    unverified = None
    for name in (order := _order(case)):
        try:
            prober = Prober(interpreter, case.finding.frontend.control)
            outcome = _by_route(name, case, prober, variables, words, is_first=name == order[0])
        except OutOfTimeError:
            case.is_out_of_time = True
            case.notes.append("The job was stopped, or its budget ran out, before a candidate showed the fault.")
            break
        if outcome and outcome.proof.verified:
            return outcome
        unverified = unverified or outcome
    return unverified
