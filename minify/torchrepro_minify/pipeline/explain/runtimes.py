"""The repro on other torch environments."""

import contextlib
from typing import Any

from torchrepro_minify.contract.report import Report, RuntimeResult
from torchrepro_minify.pipeline.explain.subject import Subject
from torchrepro_minify.runtime.interpreter import Interpreter
from torchrepro_minify.runtime.watch import Limits
from torchrepro_minify.symptoms.order import recalled

_SECONDS = 300
_VERSION = "import importlib.metadata\nprint(importlib.metadata.version('torch'))"


def result_on(interpreter: Interpreter, name: str, text: str, report: Report) -> RuntimeResult:
    limits = Limits(max(1, min(_SECONDS, interpreter.progress.left)))
    version = interpreter.run_plainly(_VERSION, limits, {})
    if not version.passed:
        return RuntimeResult(runtime=name, torch="", result="unknown", detail="This runtime has no torch.")
    if (failure := recalled(report)) is None:
        return RuntimeResult(
            runtime=name, torch=version.output.strip(), result="unknown", detail="The report has no fault."
        )
    # One passing run does not show that a fault which varied is fixed.
    for _ in range(3 if report.repro and report.repro.runs > 1 else 1):
        run = interpreter.run_plainly(text, limits, {})
        if (result := failure.result(run)) != "passes":
            break
    errors = [
        line for line in run.output.splitlines() if "Error" in line.partition(":")[0] and not line.startswith(" ")
    ]
    detail = errors[-1][:300] if errors and result == "differs" else ""
    return RuntimeResult(runtime=name, torch=version.output.strip(), result=result, detail=detail)


def try_other_runtimes(subject: Subject) -> dict[str, Any]:
    own, results = subject.case.interpreter, []
    for name, python in subject.other_runtimes.items():
        subject.limits(_SECONDS)
        with contextlib.closing(Interpreter(python, own.work, own.progress, own.memory)) as other:
            results.append(result_on(other, name, subject.outcome.text, subject.report))
    return {"runtimes": results}
