"""A wrong result, as the later steps know it. Candidates of every route are judged here."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from torchrepro_minify.candidates.graph.bench import Bench
from torchrepro_minify.candidates.graph.derandomise import derandomised
from torchrepro_minify.candidates.graph.guesses import up_to_the_error
from torchrepro_minify.candidates.graph.program import Program
from torchrepro_minify.candidates.graph.render import named_in
from torchrepro_minify.candidates.graph.surveys import cut_out, surveys
from torchrepro_minify.candidates.sketch import Sketch
from torchrepro_minify.contract.report import Accuracy, Aspect, Report
from torchrepro_minify.judge.variations import BRANCHES, DISTURBED, DRIFT
from torchrepro_minify.runtime.places import Line
from torchrepro_minify.runtime.run import Run
from torchrepro_minify.search.prober import Evidence, Prober
from torchrepro_minify.symptoms.accuracy.story import Departure, Story, most_telling_first, unexcused
from torchrepro_minify.symptoms.failure import Failure, failed_check
from torchrepro_minify.symptoms.fingerprint import by_ops, hashed
from torchrepro_minify.wire.differences import BACKENDS_OWN, Difference
from torchrepro_minify.wire.plan import Plan
from torchrepro_minify.wire.records import Mismatched, Traced

_MOVED_RUNS = 2
"""One mirrored pair, of which one tips any tie."""
_MOVED_ULPS = 4
_MAX_CHECKS = 2
"""Differences of one candidate for which a check is tried."""
_OF_ONE_STEP = ("value", "dtype", "shape", "gradient")
"""A survey leaves out the steps that write, so it cannot show the other channels."""
_STRUCTURAL = re.compile(r"attribute '(dtype|shape)'")
WORDS: dict[Aspect, str] = {
    "value": "returns a wrong value",
    "dtype": "returns the wrong dtype",
    "shape": "returns the wrong shape",
    "gradient": "gives a wrong gradient",
    "mutation": "writes a wrong value in place",
    "aliasing": "shares memory otherwise than eager",
    "type": "returns the wrong type",
    "state": "leaves the wrong state",
    "error": "does not raise as eager does",
}


def finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


def reported(found: Difference) -> Accuracy:
    error, noise = finite(found.error), finite(found.noise) or 0
    return Accuracy(call=found.call, aspect=found.aspect, detail=found.detail, error=error, noise=noise)


@dataclass(frozen=True, kw_only=True)
class WrongResult(Failure):
    """One graph gives it, by the noise test of the shadow run."""

    kind = "accuracy"
    loss = "random"
    innocent_cause = "rounding"
    channel: Aspect
    """The aspect that differs, under the name that captures and fingerprints have for it."""
    raises: str = ""
    """What eager raises, in the channel `error`."""

    @property
    def _alike(self) -> list[str]:
        """A wrong value that is written in place shows as either, depending on what is returned."""
        return ["value", "mutation"] if self.channel in ("value", "mutation") else [self.channel]

    @property
    def eager_raises(self) -> bool:
        return self.channel == "error"

    def same(self, run: Run) -> bool:
        if (message := failed_check(run)) is None:
            return False
        structural = _STRUCTURAL.search(message)
        return (structural and structural[1]) == (self.channel if self.channel in ("dtype", "shape") else None)

    def text(self, sketch: Sketch, evidence: Evidence) -> str:
        return (evidence.difference and sketch.comparing(evidence.difference)) or sketch.plain()

    def _is_sought(self, difference: Difference) -> bool:
        return (
            difference.aspect in self._alike and difference.eager_raises == self.raises and not difference.may_be_random
        )

    def shadow(self, text: str, prober: Prober) -> Run:
        return prober.compiled(text, Plan(mode="shadow", sought=self._alike))

    def _in_graphs(self, run: Run) -> list[Difference]:
        found = (item for record in run.all(Mismatched) for item in record.differences)
        return sorted(filter(self._is_sought, found), key=lambda item: item.aspect != self.channel)

    def _in_the_whole(self, text: str, prober: Prober) -> tuple[Run, list[Departure]]:
        """The gaps between two whole runs that no clock, unset memory or rounding explains."""

        def eager(**changes: Any) -> Run:
            return prober.eager(text, replace(Plan(mode="eager", digests=True), **changes))

        if not (expected := eager()).calls:
            return expected, []
        run = prober.compiled(text, Plan(mode="compiled", digests=True))
        asks = any(graph.asks_whether_compiling for graph in run.all(Traced))
        branches = [(BRANCHES, partial(eager, as_if_compiling=True))] if asks else []
        gaps = (gap for gap in Story(expected).gaps(Story(run)) if not gap.path.startswith(BACKENDS_OWN))
        seeds = range(_MOVED_RUNS if self.stage != "dynamo" else 0)
        moved = [(DRIFT, partial(eager, mode="moved", seed=seed, ulps=_MOVED_ULPS)) for seed in seeds]
        return run, unexcused(gaps, [(DISTURBED, partial(eager, disturbed=True)), *moved, *branches])

    def _runs_in_eager(self, text: str, prober: Prober) -> bool:
        return prober.ends_in_eager(text) or (self.eager_raises and prober.eager(text).failed)

    def _leads(self, text: str, prober: Prober) -> Iterator[tuple[Run, list[Difference]]]:
        """Differences that have passed the noise test, and that a check could be written for."""
        found = self._in_graphs(run := self.shadow(text, prober))
        yield run, [item for item in found if item.subject]
        if not all(item.subject for item in found):
            # The graph's value never reaches the caller, so the check must look at what follows from it.
            gaps = [gap for gap in self._in_the_whole(text, prober)[1] if gap.is_tensor]
            yield run, [gap.difference for gap in most_telling_first(gaps)]

    def _checks(self, sketch: Sketch, prober: Prober) -> Iterator[tuple[str, Evidence]]:
        """The texts that could ship: each passes the control run."""
        if not self._runs_in_eager(text := sketch.plain(), prober):
            return
        for run, differences in self._leads(text, prober):
            for difference in differences[:_MAX_CHECKS]:
                if (checking := sketch.comparing(difference)) and prober.eager(checking).passed:
                    yield checking, Evidence(run.ops, difference, compilations=run.compilations)

    def suggested_by(self, sketch: Sketch, prober: Prober) -> Evidence | None:
        return next((evidence for _, evidence in self._checks(sketch, prober)), None)

    def shown_by(self, sketch: Sketch, prober: Prober) -> Evidence | None:
        checks = self._checks(sketch, prober)
        return next((evidence for text, evidence in checks if self.same(prober.compiled(text, Plan()))), None)

    def fingerprint(self, ops: Sequence[str]) -> str:
        return hashed(self.kind, *by_ops(self.stage, ops), channel=self.channel)

    def heading(self, evidence: Evidence) -> str:
        return f"compiled, this {WORDS[evidence.difference.aspect if evidence.difference else self.channel]}"

    def torch_settings(self) -> tuple[str, int] | None:
        return "aot" if self.stage == "inductor" else "dynamo", 4

    def in_a_forward_graph(self) -> Failure:
        return replace(self, backward=False, channel="value" if self.channel == "gradient" else self.channel)

    def first_tries(self, program: Program, bench: Bench) -> Iterator[Program]:
        if not self.eager_raises and (plain := derandomised(program, bench)):
            yield plain

    def guesses(self, program: Program, bench: Bench, report: Report, blamed: Collection[Line]) -> Iterator[Program]:
        if (values := bench.values(program)) is None:
            return
        if self.eager_raises:
            yield from up_to_the_error(program, values)
            return
        for survey, pieces in surveys(program, values) if self.channel in _OF_ONE_STEP else ():
            text = bench.sketch(survey).plain()
            found = self._in_graphs(self.shadow(text, bench.prober)) if bench.prober.eager(text).passed else []
            wrong = dict.fromkeys(pieces[name] for item in found for name in named_in(survey, item))
            yield from (cut_out(program, piece, values) for piece in sorted(wrong, key=len)[:2])

    def as_seen(self, run: Run, evidence: Evidence) -> dict[str, Any]:
        return {"accuracy": reported(evidence.difference)} if evidence.difference else {}


@dataclass(frozen=True, kw_only=True)
class WrongDraws(WrongResult):
    """The compiler's own generator gives it, and only statistics show it."""

    kind = "draws"
    innocent_cause = "chance"

    def shadow(self, text: str, prober: Prober) -> Run:
        return prober.compiled(text, Plan(mode="shadow", sought=["value"], own_draws=True))

    def _leads(self, text: str, prober: Prober) -> Iterator[tuple[Run, list[Difference]]]:
        found = self._in_graphs(run := self.shadow(text, prober))
        yield run, [item for item in found if item.subject]

    def heading(self, evidence: Evidence) -> str:
        return "compiled, this draws its random numbers otherwise than eager"

    def torch_settings(self) -> None:
        return None

    def first_tries(self, program: Program, bench: Bench) -> Iterator[Program]:
        return iter(())

    def guesses(self, program: Program, bench: Bench, report: Report, blamed: Collection[Line]) -> Iterator[Program]:
        return iter(())


@dataclass(frozen=True, kw_only=True)
class WrongRun(WrongResult):
    """Only whole runs show it."""

    kind = "state"
    needs_the_loop = True

    @property
    def _alike(self) -> list[str]:
        return [self.channel]

    def _leads(self, text: str, prober: Prober) -> Iterator[tuple[Run, list[Difference]]]:
        run, gaps = self._in_the_whole(text, prober)
        yield run, [gap.difference for gap in most_telling_first([g for g in gaps if self._is_sought(g.difference)])]

    def torch_settings(self) -> None:
        return None


def recall(report: Report) -> WrongResult | None:
    found = (report.repro and report.repro.accuracy) or report.accuracy
    return WrongResult(channel=found.aspect) if found else None
