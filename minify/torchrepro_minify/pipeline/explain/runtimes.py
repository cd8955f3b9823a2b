"""The repro on other torch environments."""

import contextlib
from functools import partial
from typing import Any

from torchrepro_minify.contract import versions
from torchrepro_minify.contract.report import Report, Result, RuntimeResult
from torchrepro_minify.frontends import FRONTENDS
from torchrepro_minify.pipeline.subject import Subject
from torchrepro_minify.runtime.interpreter import Interpreter
from torchrepro_minify.runtime.run import Run
from torchrepro_minify.runtime.watch import Limits
from torchrepro_minify.search.prober import EAGER
from torchrepro_minify.symptoms.order import recalled

_SECONDS = 300
_VERSION = "import importlib.metadata\nprint(importlib.metadata.version('torch'))"


def _last_error(run: Run) -> str:
    errors = [
        line for line in run.output.splitlines() if "Error" in line.partition(":")[0] and not line.startswith(" ")
    ]
    return errors[-1][:300] if errors else ""


def _any_failure(run: Run) -> Result:
    return "passes" if run.passed else "fails" if run.failed else "unknown"


def result_on(interpreter: Interpreter, name: str, text: str, report: Report | None) -> RuntimeResult:
    """With no report, any failure counts that the control run does not have."""
    limits = Limits(max(1, min(_SECONDS, interpreter.progress.left)))
    version = interpreter.run_plainly(_VERSION, limits, {})
    if not version.passed:
        return RuntimeResult(runtime=name, torch="", result="unknown", detail="This runtime has no torch.")
    answer = partial(RuntimeResult, runtime=name, torch=version.output.strip())
    if (failure := report and recalled(report)) is None and report:
        return answer(result="unknown", detail="The report has no fault.")
    # One passing run does not show that a fault which varied is fixed.
    for _ in range(3 if report is None or (report.repro and report.repro.runs > 1) else 1):
        run = interpreter.run_plainly(text, limits, {})
        if (result := failure.result(run) if failure else _any_failure(run)) != "passes":
            break
    if result == "differs" or (result == "fails" and not failure):
        writers = (frontend for frontend in reversed(FRONTENDS.values()) if frontend.may_have_written(text))
        frontend = FRONTENDS[report.frontend] if report else next(writers)
        if (control := interpreter.run_plainly(frontend.control_text(text), limits, EAGER)).failed:
            return answer(result="unknown", detail=f"It cannot run here, even in eager. {_last_error(control)}".strip())
        return answer(result=result, detail=_last_error(run))
    return answer(result=result)


def try_other_runtimes(subject: Subject) -> dict[str, Any]:
    own, results = subject.case.interpreter, []
    for name, python in subject.other_runtimes.items():
        subject.limits(_SECONDS)
        subject.say(f"Running the repro on the runtime {name}.")
        with contextlib.closing(own.beside(python)) as other:
            results.append(result_on(other, name, subject.outcome.text, subject.report))
    rows = [*results, RuntimeResult(runtime="", torch=own.facts.torch, result="fails")]
    summary = f"{versions.history(rows)} {subject.report.summary}".strip()
    return {"runtimes": results, "regression": versions.regression(rows), "summary": summary}
