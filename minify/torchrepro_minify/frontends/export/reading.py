"""Puts a symptom's report into export's terms: the step that failed, whose fault that is, and what torch suggests."""

import re
from pathlib import Path

from torchrepro_minify.contract.report import Report
from torchrepro_minify.runtime.places import innermost, spoken
from torchrepro_minify.runtime.run import Process
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.wire.records import BrokenPromise, Compilation, ErrorInfo, Noted, Raised

_STEPS = {
    "export": "torch.export.export",
    "run_decompositions": "run_decompositions",
    "save": "torch.export.save",
    "load": "torch.export.load",
    "module": "ExportedProgram.module",
    "aoti_compile_and_package": "aoti_compile_and_package",
    "aoti_load_package": "aoti_load_package",
}
"""As the probe journals each, and as users know it."""
_SUGGESTED = re.compile(r"(?m)^(?:Suggested fixes:|To fix the error, .*:)\n(?:(?:[ \t]+.*)?\n)*[ \t]+.+")
"""A heading, and all that is indented under it."""


def failed_step(process: Process, call: int) -> str | None:
    return next((_STEPS.get(record.function) for record in process.all(Compilation) if record.call == call), None)


def in_exports_terms(report: Report, runs: Runs, call: int) -> Report:
    step = failed_step(runs.compiled.lead, call)
    raised = next((record.error for record in runs.compiled.all(Raised) if record.call == call), None)
    if raised and report.error:
        fixes = "\n\n".join(_SUGGESTED.findall(raised.message))
        report = report.model_copy(update={"error": report.error.model_copy(update={"suggested_fixes": fixes})})
        if step and "Constraints violated" in raised.message:
            return _violated(report, runs, raised, step)
    return _with_its_cause(report, runs, call)


def _violated(report: Report, runs: Runs, error: ErrorInfo, step: str) -> Report:
    """The script declares sizes that its code does not take. `blamed` has the lines that narrowed them."""
    location = innermost(runs.project, error.blamed[:1]) or report.location
    if re.search(r"constant \([01]\)", error.message) and not error.blamed:
        why = "it takes a size of 0 or 1 for a constant. Give a larger example."
    else:
        code = f"the code{spoken(location) if error.blamed else ''}"
        fixed = re.search(
            r"marked (.+?) as dynamic but your code specialized it to be a constant \((\d+)\)", error.message
        )
        why = (
            f"{code} fixes `{fixed[1]}` at {fixed[2]}, though `dynamic_shapes` declares it dynamic. Change that code, "
            "or export it for that one size."
            if fixed
            else f"{code} allows fewer sizes than `dynamic_shapes` declares. Change that code, or declare fewer."
        )
    return report.model_copy(
        update={
            "summary": f"This is no bug in torch: `{step}` fails because {why}",
            "blame": "usage",
            "location": location,
            "excerpts": runs.project.excerpts((Path(frame.file), frame.line) for frame in error.blamed),
        }
    )


def _with_its_cause(report: Report, runs: Runs, call: int) -> Report:
    """Most of what goes wrong here is no bug of torch."""
    if broken := next((record for record in runs.compiled.all(BrokenPromise) if record.call == call), None):
        summary = f"This is no bug in torch: {broken.how}. Declare what varies in `dynamic_shapes`. {report.summary}"
        return report.model_copy(update={"summary": summary, "blame": "usage"})
    if report.accuracy and any(record.subject == "branches" for record in runs.shadow.all(Noted)):
        summary = f"{report.summary} Eager agrees once it is told that it is being exported, so that may be meant."
        return report.model_copy(update={"summary": summary, "blame": None})
    return report
