"""Observes a project until a verdict can be given."""

import re
from dataclasses import replace

from torchrepro_minify.contract.report import Report, SideFinding, Size
from torchrepro_minify.diagnose import environment, no_fault
from torchrepro_minify.diagnose.finding import Finding
from torchrepro_minify.diagnose.identity import signature_of
from torchrepro_minify.diagnose.symptoms import crash, hang
from torchrepro_minify.diagnose.symptoms.order import SYMPTOMS
from torchrepro_minify.pipeline.diagnose.users_log import held_against_log
from torchrepro_minify.runtime.cuda_mapping import lacks_cuda, map_to_cpu
from torchrepro_minify.runtime.observer import Observer
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.runtime.run import Record
from torchrepro_minify.runtime.watch import Limits
from torchrepro_minify.candidates.source.registrations import own_namespaces, registrations

_COSTLY = ("accuracy", "slow")
"""Symptoms that need a run of their own, which a side finding is not worth."""
_COMPARES_NUMBERS = re.compile(r"allclose|assert_close|isclose|are not (close|equal)|\.equal\(|assert_array")


def _first_symptom(runs: Runs) -> Finding | None:
    names = sorted(SYMPTOMS, key=lambda name: name != runs.options.symptom)
    for position, name in enumerate(names):
        if runs.observer.progress.stop.is_set():
            return None
        if finding := SYMPTOMS[name](runs):
            others = [SYMPTOMS[other](runs) for other in names[position + 1 :] if other not in _COSTLY]
            sides = [SideFinding(verdict=f.report.verdict, summary=f.report.summary) for f in others if f]
            return replace(finding, report=finding.report.model_copy(update={"side_findings": sides}))
    return None


def _raises_only_when_compiled(runs: Runs, fatal: Record | None) -> Finding:
    """No compiled call failed or gave a wrong result, and yet the script's own code ends in an error."""
    error = fatal["error"] if fatal else None
    if fatal and error and error["type"] != "AssertionError":
        return crash.after_the_call(runs, fatal)
    again = runs.shadow.first("fatal") if runs.has_run("shadow") else None
    compares = error is not None and _COMPARES_NUMBERS.search(error["text"])
    if fatal and error and again and signature_of(again["error"]) == signature_of(error):
        # Dynamo's graphs ran in eager there, so rounding cannot be the cause.
        finding = crash.after_the_call(runs, fatal)
        return replace(finding, report=finding.report.model_copy(update={"verdict": "accuracy"}))
    if compares and (report := no_fault.healthy(runs)).checked and report.checked.differences:
        note = "The script's own comparison fails when compiled: its tolerance is tighter than these differences."
        return Finding(report.model_copy(update={"summary": f"{report.summary} {note}"}))
    last_line = runs.compiled.output.strip().rpartition("\n")[2][:200]
    return Finding(
        no_fault.inconclusive(
            f"The script ends with status {runs.compiled.status} only when compiled ({last_line}), but no compiled "
            "call raised or gave a wrong result. It may check something that compiling may change, such as a stride."
        )
    )


def _without_a_symptom(runs: Runs) -> Finding:
    compiled, observer = runs.compiled, runs.observer
    if observer.progress.stop.is_set():
        return Finding(no_fault.inconclusive("The job was stopped before the script showed a fault."))
    if report := environment.missing_toolchain(runs):
        return Finding(report)
    if runs.eager.failed or runs.eager.ending == "memory":
        # The eager run keeps torch.compile's wrappers, and a script can trip over those alone.
        if (fatal := compiled.first("fatal")) and compiled.first("requested") and not compiled.first("error"):
            limits = Limits(10 + 3 * runs.eager.seconds)
            if observer.run("plain", limits, env={"TORCHDYNAMO_DISABLE": "1"}).passed:
                return crash.after_the_call(runs, fatal)
        return Finding(environment.failure_in_eager(runs))
    if compiled.failed:
        return _raises_only_when_compiled(runs, compiled.first("fatal"))
    if not compiled.lead.graphs and (compiled.passed or (compiled.ending == "settled" and compiled.first("call"))):
        return Finding(no_fault.not_compiled(runs))
    if not compiled.first("call") or compiled.ending in ("hang", "memory") or compiled.lead.position.phase == "compile":
        doing = {"script": "had not reached a compiled call", "compile": "was still compiling"}
        state = doing.get(compiled.lead.position.phase, "was in one long call")
        advice = "Raise `budget` or `patience`, or make the script get to the fault sooner."
        summary = f"After {compiled.seconds:.0f} s the script {state}, and was cut short. {advice}"
        return Finding(no_fault.inconclusive(summary))
    return hang.crawling(runs) or Finding(no_fault.healthy(runs))


def _notes(runs: Runs, report: Report) -> list[str]:
    notes = [*runs.project.notes, *report.notes]
    if any(record["subject"] == "export" for record in runs.compiled.all("note")):
        notes.append("The script uses torch.export or AOTInductor. Those are out of scope, and were not checked.")
    if len(callers := [process for process in runs.compiled.processes if process.name]) > 1:
        notes.append(f"{len(callers)} processes of the script made compiled calls.")
    if runs.has_run("shadow") and any(record["subject"] == "collectives" for record in runs.shadow.all("note")):
        notes.append("Compiled graphs talk to other ranks. They were compared with local copies in place of that.")
    if runs.observer.mapped_from_cuda:
        notes.append("The script is written for CUDA, and was mapped to the CPU. A GPU compiles it differently.")
    elif runs.project.mentions_cuda and not runs.observer.uses_cuda:
        notes.append("The script mentions CUDA but chose the CPU here. A GPU compiles it differently.")
    if runs.options.symptom not in ("auto", report.verdict):
        notes.append(f"The symptom that was asked for, {runs.options.symptom}, did not show.")
    return notes


def _completed(runs: Runs, finding: Finding) -> Finding:
    report, observer = finding.report, runs.observer
    uses_export = any(record["subject"] == "export" for record in runs.compiled.all("note"))
    if report.verdict == "healthy" and observer.mapped_from_cuda:
        summary = "Mapped to the CPU, this CUDA script shows no fault. Run the job on a GPU to learn more."
        report = report.model_copy(update={"verdict": "inconclusive", "summary": summary})
    elif uses_export and report.verdict in ("script_error", "not_compiled"):
        summary = f"The script uses torch.export or AOTInductor, which are out of scope. {report.summary}"
        report = report.model_copy(update={"verdict": "inconclusive", "summary": summary})
    size = Size(lines=runs.project.lines, ops=sum(graph["ops"] for graph in runs.compiled.lead.graphs))
    breaks = no_fault.graph_breaks(runs) if report.verdict != "crash" else []
    report = report.model_copy(update={"original": size, "notes": _notes(runs, report), "graph_breaks": breaks})
    report = held_against_log(report, runs.options.log, observer.interpreter.facts.torch)
    if own_namespaces(observer.source_text):
        finding = replace(finding, setup=replace(finding.setup, operators=registrations(runs.project)))
    return replace(finding, report=report, failure=None if report.verdict == "inconclusive" else finding.failure)


def diagnose(observer: Observer) -> Finding:
    runs = Runs(observer, patient=False)
    if observer.options.device != "cuda" and lacks_cuda(runs.compiled) and map_to_cpu(observer.project):
        observer.progress.log("The script needs CUDA, so it is mapped to the CPU.")
        observer.mapped_from_cuda = True
        runs = Runs(observer, patient=False)
    finding = _first_symptom(runs)
    if finding is None and runs.compiled.ending == "settled" and not observer.progress.stop.is_set():
        observer.progress.log("No fault so far, and the script goes on. Giving it more time.")
        runs = Runs(observer, patient=True)
        finding = _first_symptom(runs)
    observer.progress.begin("diagnose")
    return _completed(runs, finding or _without_a_symptom(runs))
