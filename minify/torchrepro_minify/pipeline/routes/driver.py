"""The way from a first candidate to the smallest one, which is the same for a graph and for a script."""

import contextlib
import itertools
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Generic, TypeVar

from torchrepro_minify.candidates.sketch import Sketch
from torchrepro_minify.candidates.text import count_lines
from torchrepro_minify.search.lanes import up_to_the_first
from torchrepro_minify.search.loop import Candidate, OutOfTimeError, Search
from torchrepro_minify.search.prober import Evidence, Prober
from torchrepro_minify.symptoms.failure import Failure
from torchrepro_minify.symptoms.finding import Finding
from torchrepro_minify.wire.plan import Plan

C = TypeVar("C", bound=Candidate)
_MOST_AT_ONCE = 8
_LARGE_BYTES = 2**29
_WAITING_SECONDS, _MEASURING_SECONDS, _MOST_SECONDS, _FEWEST_PROBES, _MEASURED_PROBES = 45, 180, 360, 6, 25
"""For failures whose every probe is slow or large, the last few lines are not worth the wait."""
_MARGIN_SECONDS = 90


def _cores() -> int:
    return min(_MOST_AT_ONCE, len(os.sched_getaffinity(0)))


class Driver(ABC, Generic[C]):
    def __init__(self, finding: Finding, prober: Prober) -> None:
        assert finding.failure
        self.finding, self.failure, self.frontend = finding, finding.failure, finding.frontend
        self.prober, self.progress = prober, prober.progress
        self._knows_its_stage = finding.failure.stage is not None
        stage = self._cheapest_stage or self.frontend.last_stage(finding.setup)
        prober.interpreter.warm(self.frontend.backend_to_warm(stage))

    @abstractmethod
    def sketch(self, candidate: C) -> Sketch: ...

    @abstractmethod
    def at(self, candidate: C, stage: str | None) -> C:
        """One that stops at this stage."""

    @abstractmethod
    def reduce(self, search: Search[C, Evidence]) -> bool:
        """Runs the route's passes. False if time ran out first."""

    def shown_as(self, candidate: C, evidence: Evidence) -> Sketch:
        """As the best so far."""
        return self.sketch(candidate)

    def new_search(self, *args: Any, **kwargs: Any) -> Search[C, Evidence]:
        return Search(*args, **kwargs)

    def check(self, candidate: C, failure: Failure | None = None, is_whole: bool = True) -> Evidence | None:
        sought = failure or self.failure
        return (sought.shown_by if is_whole else sought.suggested_by)(self.sketch(candidate), self.prober)

    def _shows_at(self, candidate: C, stage: str) -> bool:
        with self.prober.overriding(self.frontend.earlier_stages[stage].overrides):
            return self.check(self.at(candidate, stage), self.failure.at_another_stage()) is not None

    @property
    def _cheapest_stage(self) -> str | None:
        return None if self.failure.is_measured else self.failure.stage

    def cheapest(self, candidate: C) -> C:
        """One that stops at the failure's stage."""
        return self.at(candidate, self._cheapest_stage)

    def _first_stage(self, candidate: C, last: str | None) -> str | None:
        """That shows the failure, given that `last` does. Each stage contains those before."""
        found = last
        try:
            for stage in reversed(list(itertools.takewhile(lambda name: name != last, self.frontend.earlier_stages))):
                self.prober.interpreter.warm(self.frontend.backend_to_warm(stage))
                if not self._shows_at(candidate, stage):
                    break
                found = stage
        except OutOfTimeError:
            return None
        return found

    def staged(self, first: C, evidence: Evidence, last: str | None) -> tuple[C, Evidence]:
        """Learns the failure's stage, and has the candidate stop there if it can. `last` is where it stops now."""
        if self.failure.stage is None:
            self.failure = replace(self.failure, stage=self._first_stage(first, last))
        found = self.check(cheapest) if (cheapest := self.cheapest(first)) != first else None
        return (cheapest, found) if found else (first, evidence)

    def held(self, candidate: C) -> Evidence | None:
        """The whole test. One that fails at an earlier stage too has slipped to another fault, as by losing a cache."""
        stages = dict(self.frontend.earlier_stages)
        stages.setdefault(self.frontend.last_stage(self.finding.setup) or "", Plan())
        place = list(stages).index(stage) if (stage := self.failure.stage) and stage in stages else 0
        evidence = self.check(candidate)
        if evidence is None or not place or self.failure.is_costly or self._knows_its_stage:  # Its frames name it.
            return evidence
        return None if self._shows_at(candidate, list(stages)[place - 1]) else evidence

    def _first_part(self, first: C) -> Callable[[C], Evidence | None]:
        """Of the test. It builds no kernel, if the first candidate shows the fault before any is generated."""
        shortcut = None if self._knows_its_stage else self.frontend.shortcuts.get(self.failure.stage)

        def suggested(candidate: C, plan: Plan) -> Evidence | None:
            with self.prober.overriding(plan.overrides):
                return self.check(candidate, is_whole=False)

        with contextlib.suppress(OutOfTimeError):
            if shortcut and suggested(first, shortcut):
                return partial(suggested, plan=shortcut)
        return partial(suggested, plan=Plan())

    def _announce(self, candidate: C, evidence: Evidence) -> None:
        text = self.failure.text(self.shown_as(candidate, evidence), evidence)
        self.progress.best(text, evidence.ops, count_lines(text))

    def _has_room(self) -> bool:
        """Measurements must not disturb one another, and large probes must not add up to the job's limit of memory."""
        peaks = [run.lead.peak_memory for _, run in self.prober.finished]
        return not self.failure.is_costly and max(peaks, default=math.inf) <= _LARGE_BYTES

    def first_to_show(self, candidates: Iterable[C]) -> tuple[C, Evidence] | None:
        answers = up_to_the_first(candidates, self.check, _cores(), self._has_room)
        return next(((candidate, evidence) for candidate, evidence in answers if evidence), None)

    @contextlib.contextmanager
    def _limited(self) -> Iterator[None]:
        prober, until = self.prober, self.prober.until
        if self.failure.is_costly:
            slowest = max((run.seconds for _, run in prober.finished if run.ending == "exit"), default=0)
            measuring = max(_MEASURING_SECONDS, min(_MEASURED_PROBES * slowest, _MOST_SECONDS))
            seconds = max(measuring if self.failure.is_measured else _WAITING_SECONDS, _FEWEST_PROBES * slowest)
            prober.until = min(until, self.progress.seconds + seconds)
        try:
            yield
        finally:
            prober.until = until

    def shrunk(self, first: C, evidence: Evidence) -> tuple[Search[C, Evidence], bool]:
        """And whether the search came to its end.

        A failure whose probes are costly, or do not always agree, is never asked twice of one candidate.
        """
        self.progress.begin("reduce")
        is_asked_once = self.failure.is_costly or self.failure.varies
        oracle = self.held if is_asked_once else self._first_part(first)
        confirm = None if is_asked_once else self.held
        workers = _cores() if self._has_room() else 1
        search = self.new_search(first, evidence, oracle, self._announce, workers, confirm, self.progress.slipped)
        with self._limited():
            finished = self.reduce(search)
        with self.prober.in_overtime():
            search.conclude()
        return search, finished

    def to_verify(self, search: Search[C, Evidence]) -> Iterator[tuple[C, Evidence]]:
        """The search's best, and then a few ever earlier ones. Each has passed the whole test."""
        history = search.history
        for position in dict.fromkeys(max(0, len(history) - 1 - back) for back in (0, 1, 4, len(history))):
            evidence = None
            with contextlib.suppress(OutOfTimeError), self.prober.in_overtime():
                evidence = search.confirmed(history[position][0])
            if evidence:
                yield history[position][0], evidence

    def margin(self, candidate: C, failure: Failure) -> Callable[[], bool] | None:
        if (test := failure.margin(self.sketch(candidate), self.prober)) is None:
            return None

        def has_margin() -> bool:
            with contextlib.suppress(OutOfTimeError), self.prober.in_overtime(_MARGIN_SECONDS):
                return test()
            return False

        return has_margin
