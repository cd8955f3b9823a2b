"""The source route: the user's own Python, for what no single graph shows."""

import ast
import contextlib
import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from torchrepro_minify.candidates.constants.finding import Inventory, rewritten
from torchrepro_minify.candidates.graph.loops import unrolled_ops
from torchrepro_minify.candidates.sketch import Sketch
from torchrepro_minify.candidates.source.passes import reduce_script
from torchrepro_minify.candidates.source.passes.work import Work
from torchrepro_minify.candidates.source.polish import with_an_input_hoisted, with_plain_names, with_tensors_hoisted
from torchrepro_minify.candidates.source.screen import Screen
from torchrepro_minify.candidates.source.script import Script
from torchrepro_minify.candidates.source.trace import trace
from torchrepro_minify.pipeline.case import Opening
from torchrepro_minify.pipeline.routes.credit import lenders
from torchrepro_minify.pipeline.routes.driver import Driver
from torchrepro_minify.pipeline.routes.openings import inlined, libraries_of
from torchrepro_minify.pipeline.routes.reduced import Draft, Reduced
from torchrepro_minify.pipeline.routes.shedding import Shedding, Shown, kept_of
from torchrepro_minify.pipeline.routes.vocabulary import Vocabulary
from torchrepro_minify.pipeline.verify import named_files
from torchrepro_minify.search.loop import OutOfTimeError, Search, surviving
from torchrepro_minify.search.prober import Evidence, Prober
from torchrepro_minify.search.strides import StridingSearch
from torchrepro_minify.symptoms.failure import Failure
from torchrepro_minify.symptoms.finding import Finding
from torchrepro_minify.wire.plan import Plan

_HOISTS = 3
_SPARE_OPS = 20
"""Recorded values are ops too, until they are hoisted."""
_NOT_OPS = ("compile", "manual_seed", "randn", "rand", "randint", "tensor", "backward", "__init__", "export", "module")
_IN_ANY_SCRIPT = ("Import", "ImportFrom", "Assign", "Expr", "Return", "Pass", "For")
_MOST_LINES = 100
"""A repro that is longer does not fit an issue, and is worse than one that imports a library."""


class _Scripts(Driver[Script]):
    fewest_ops = 0
    """A short wait cannot tell how few rounds would still leave a margin, so a loop keeps the ops that it had."""
    _most_ops = math.inf
    _screen: Screen

    def sketch(self, candidate: Script) -> Sketch:
        return self.frontend.source_sketch(candidate)

    def at(self, candidate: Script, stage: str | None) -> Script:
        return self.frontend.script_at(candidate, stage)

    def check(self, candidate: Script, failure: Failure | None = None, is_whole: bool = True) -> Evidence | None:
        """A shorter text can be a far larger model, as when it drops the argument that sets the layers."""
        found = super().check(candidate, failure, is_whole)
        return found if found and found.ops <= self._most_ops else None

    def _has_its_rounds(self, script: Script) -> bool:
        traced = self.sketch(self.at(script, next(iter(self.frontend.earlier_stages)))).plain()
        is_valid = self.prober.eager(traced).passed
        return is_valid and self.prober.compiled(traced, Plan(mode="compiled")).ops >= self.fewest_ops

    def held(self, candidate: Script) -> Evidence | None:
        return super().held(candidate) if not self.fewest_ops or self._has_its_rounds(candidate) else None

    def new_search(self, *args: Any, **kwargs: Any) -> Search[Script, Evidence]:
        self._screen = Screen(args[0], self.sketch, self.prober, self.failure.eager_raises)
        return StridingSearch(*args, screen=self._screen, **kwargs)

    def reduce(self, search: Search[Script, Evidence]) -> bool:
        traced = functools.cache(lambda script: trace(script, self.prober, self.failure.eager_raises))
        return reduce_script(
            Work(search, traced, functools.partial(self._screen.path, has_backward=self.failure.backward))
        )

    def shrunk(self, first: Script, evidence: Evidence) -> tuple[Search[Script, Evidence], bool]:
        self._most_ops = 2 * evidence.ops + _SPARE_OPS
        with self.prober.keeping_libraries_of(first.text):
            return super().shrunk(first, evidence)

    def opened(self, openings: Iterable[Opening]) -> tuple[Opening, Script, Evidence] | None:
        """The script's own backend comes last, since every probe that passes must then build kernels."""

        def starts() -> Iterator[tuple[Opening, Script]]:
            tried = []
            for opening in openings:
                tried.append((opening, script := Script(self.failure.cleared(opening.text))))
                yield opening, self.cheapest(script)
            yield from tried

        return next(((opening, own, shown) for opening, own in starts() if (shown := self.check(own))), None)

    def polished(self, script: Script, evidence: Evidence) -> list[tuple[Script, Evidence]]:
        """The forms that read better and still show the failure, the best first."""
        forms = [(script, evidence)]
        with contextlib.suppress(OutOfTimeError), surviving(self.progress.slipped):
            hoisted = with_tensors_hoisted(script) or script
            for form in dict.fromkeys([with_plain_names(hoisted), hoisted, with_plain_names(script)]):
                if form != script and (found := self.held(form)):
                    forms.insert(0, (form, found))
                    break
            for form in itertools.islice(with_an_input_hoisted(forms[0][0]), 0 if self.failure.is_costly else _HOISTS):
                if (found := self.held(form)) and found.ops < forms[0][1].ops - 1:
                    forms.insert(0, (form, found))
                    break
        return forms[:-1]

    def _still_shows(self, script: Script, sought: Failure) -> Evidence | None:
        return self.held(script) if sought.is_costly else self.check(script, sought)

    def drafts(self, search: Search[Script, Evidence], opening: Opening, words: Vocabulary) -> Iterator[Draft]:
        for best in itertools.chain(self.polished(search.best, search.evidence), self.to_verify(search)):
            shedding = Shedding(Shown(*best, self.failure), self._still_shows, self.prober, words)
            inventory = Inventory.of([shedding.shown.candidate.text])
            left = shedding.replace_constants(inventory, lambda own, made_up: Script(rewritten(own.text, made_up)))
            script, evidence, failure = shedding.shown.candidate, shedding.shown.evidence, shedding.shown.failure
            yield Draft(
                failure.text(self.sketch(script), evidence),
                evidence,
                _ops(script, failure),
                kept=kept_of(left),
                failure=failure,
                has_margin=self.margin(script, failure),
                lenders=lenders(script.text, dict(opening.borrowed)),
            )


def _ops(script: Script, failure: Failure) -> tuple[str, ...]:
    """With no op to tell two of Dynamo's faults apart, the Python that is left must do it."""
    nodes = list(ast.walk(script.tree()))
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    calls = [node.func.attr for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)]
    syntax = [type(node).__name__ for node in nodes if isinstance(node, ast.stmt)] if failure.needs_the_loop else []
    ops = [name for name in calls if name not in own and name not in _NOT_OPS]
    return (*ops, *(name for name in syntax if name not in _IN_ANY_SCRIPT))


def _in_order(openings: Iterable[Opening], failure: Failure, put_off: list[Opening]) -> Iterator[Opening]:
    """Two kinds come last. One that reads a file of this machine may shrink to a repro that still does.

    A long one that is made of recorded calls has lost the script's loop, which keeps a repro of many calls short.
    """
    for opening in openings:
        is_unrolled = failure.needs_the_loop and opening.borrowed and opening.text.count("\n") > _MOST_LINES
        if is_unrolled or named_files(opening.text):
            put_off.append(opening)
        else:
            yield opening
    while put_off:
        yield put_off.pop(0)


def _without_libraries(
    driver: _Scripts, best: Script, put_off: list[Opening]
) -> tuple[Opening, Search[Script, Evidence], bool] | None:
    """What is left of the script runs far less of a library than the whole did, so this comes after the search."""
    others = [opening for opening in put_off if not libraries_of(opening.text)]
    with contextlib.suppress(OutOfTimeError), surviving(driver.progress.slipped):
        if opened := driver.opened(itertools.chain(inlined(best, driver.prober), others)):
            driver.progress.log(f"A copy of what ran of {', '.join(libraries_of(best.text))} shows the fault too.")
            search, finished = driver.shrunk(*opened[1:])
            return (opened[0], search, finished) if search.best.text.count("\n") < _MOST_LINES else None
    return None


def follow(finding: Finding, openings: Iterable[Opening], prober: Prober, words: Vocabulary) -> Reduced | None:
    driver = _Scripts(finding, prober)
    put_off: list[Opening] = []
    if (opened := driver.opened(_in_order(openings, driver.failure, put_off))) is None:
        return None
    opening, first, shown = opened
    prober.progress.log(f"The {opening.origin} shows the fault by itself.")
    if driver.failure.stage is None:
        first, shown = driver.staged(first, shown, finding.frontend.last_stage(finding.setup))
    if finding.loop and driver.failure.margin(driver.sketch(first), prober):
        driver.fewest_ops = min(shown.ops, unrolled_ops(finding.graphs[0]))
    search, finished = driver.shrunk(first, shown)
    drafts = driver.drafts(search, opening, words)
    if libraries_of(search.best.text) and (alone := _without_libraries(driver, search.best, put_off)):
        opening, search, finished = alone
        drafts = itertools.chain(driver.drafts(search, opening, words), drafts)
    best = replace(opening, text=search.best.text, origin="earlier job's best candidate")
    return Reduced("source", driver.failure, drafts, finished, best=best)
