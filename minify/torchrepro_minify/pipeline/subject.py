"""A verified repro, and a way to run it under other settings."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from torchrepro_minify.contract.report import Report, Result
from torchrepro_minify.frontends.frontend import Frontend
from torchrepro_minify.pipeline.case import Case
from torchrepro_minify.pipeline.routes.choice import Outcome
from torchrepro_minify.runtime.run import Run
from torchrepro_minify.runtime.watch import Limits
from torchrepro_minify.search.loop import OutOfTimeError
from torchrepro_minify.symptoms.failure import Failure
from torchrepro_minify.wire.plan import Plan

_RUN_SECONDS = 120


@dataclass(frozen=True)
class Subject:
    case: Case
    outcome: Outcome
    report: Report
    other_runtimes: dict[str, Path]
    runs: dict[str, Run] = field(default_factory=dict)
    """The ablation and the search for a cure try some of the same settings."""

    @property
    def failure(self) -> Failure:
        return self.outcome.failure

    @property
    def frontend(self) -> Frontend:
        return self.case.finding.frontend

    def say(self, text: str) -> None:
        self.case.interpreter.progress.log(text)

    def limits(self, seconds: float) -> Limits:
        progress = self.case.interpreter.progress
        if progress.left <= 1 or progress.stop.is_set():
            raise OutOfTimeError
        return Limits(min(seconds, progress.left))

    def run(self, plan: Plan, seconds: float = _RUN_SECONDS, text: str | None = None) -> Run:
        plan = replace(plan, env=plan.env | dict(self.outcome.draft.variables))
        return self.case.interpreter.run(
            plan, self.limits(seconds), text or self.outcome.text, fresh=bool(self.outcome.draft.variables)
        )

    def run_once(self, plan: Plan, text: str | None = None) -> Run:
        if (key := repr((plan, text or self.outcome.text))) not in self.runs:
            self.runs[key] = self.run(plan, text=text)
        return self.runs[key]

    def result(self, plan: Plan, text: str | None = None) -> Result:
        return self.failure.result(self.run_once(plan, text))


Part = Callable[[Subject], dict[str, Any]]
"""A step after the repro is published. It returns the fields of the report that it has found."""
