"""A verified repro, and a way to run it under other settings."""

from dataclasses import dataclass
from pathlib import Path

from torchrepro_minify.contract.report import Report, Result
from torchrepro_minify.wire.plan import Plan
from torchrepro_minify.search.loop import OutOfTimeError
from torchrepro_minify.pipeline.verify import result_of
from torchrepro_minify.pipeline.routes.choice import Case, Outcome
from torchrepro_minify.runtime.run import Run
from torchrepro_minify.runtime.watch import Limits

_RUN_SECONDS = 120


@dataclass(frozen=True)
class Subject:
    case: Case
    outcome: Outcome
    report: Report
    other_runtimes: dict[str, Path]

    def limits(self, seconds: float) -> Limits:
        progress = self.case.interpreter.progress
        if progress.left <= 1 or progress.stop.is_set():
            raise OutOfTimeError
        return Limits(min(seconds, progress.left))

    def run(self, plan: Plan, seconds: float = _RUN_SECONDS) -> Run:
        self.case.interpreter.warm("inductor")
        return self.case.interpreter.run(plan, self.limits(seconds), self.outcome.text)

    def result(self, plan: Plan) -> Result:
        return result_of(self.run(plan), self.report)
