"""Observes a project until a verdict can be given. `healthy` needs every symptom clear, and the script's end."""

from collections.abc import Sequence
from dataclasses import replace

from torchrepro_minify.candidates.setup import Setup
from torchrepro_minify.candidates.source.registrations import registrations
from torchrepro_minify.contract.report import Report, SideFinding, Size
from torchrepro_minify.pipeline.diagnose import environment, fake_tensors, no_fault, refusals, stale_cache
from torchrepro_minify.pipeline.diagnose.users_log import held_against_log, shows_another_fault
from torchrepro_minify.pipeline.routes.variables import variables_of
from torchrepro_minify.pipeline.suites import failed_tests
from torchrepro_minify.runtime.cuda_mapping import lacks_cuda
from torchrepro_minify.runtime.observer import Observer
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.runtime.sources import own_namespaces
from torchrepro_minify.symptoms.finding import Finding, captures_of
from torchrepro_minify.symptoms.order import SYMPTOMS
from torchrepro_minify.symptoms.symptom import Symptom
from torchrepro_minify.wire.records import Differentiated, FirstCall, GraphRan, Kept, Noted, Restarted


def examined(runs: Runs, sought: Sequence[Symptom] = SYMPTOMS) -> Finding | dict[str, no_fault.NoFinding]:
    """The first finding, or else each symptom's answer under its name."""
    if refused := refusals.in_the_compilers_way(runs.compiled):
        return Finding(refused)
    symptoms = sorted(sought, key=lambda symptom: symptom.name != runs.options.symptom)
    answers: dict[str, no_fault.NoFinding] = {}
    for position, symptom in enumerate(symptoms):
        if runs.observer.progress.stop.is_set():
            break
        answer = symptom.examine(runs)
        if symptom.needs_own_runs and not isinstance(answer, Finding):
            again = (earlier.examine(runs) for earlier in symptoms[:position] if earlier.shows_in_any_run)
            answer = next((found for found in again if isinstance(found, Finding)), answer)
        if isinstance(answer, Finding):
            others = (other.examine(runs) for other in symptoms[position + 1 :] if not other.needs_own_runs)
            reports = [other.report for other in others if isinstance(other, Finding)]
            answer = replace(answer, report=answer.frontend.interpreted(answer.report, runs, answer.call))
            return answer.saying(side_findings=[SideFinding(verdict=r.verdict, summary=r.summary) for r in reports])
        answers[symptom.name] = answer
    return answers


def _without_a_finding(runs: Runs, answers: dict[str, no_fault.NoFinding]) -> Report:
    compiled = runs.compiled
    if runs.observer.progress.stop.is_set():
        return no_fault.inconclusive("The job was stopped before the script showed a fault.")
    if report := environment.missing_toolchain(runs):
        return report
    if runs.eager.failed or runs.eager.ending == "memory":
        return environment.failure_in_eager(runs)
    if compiled.ending == "time" and (refused := refusals.in_the_way(compiled)):
        return refused
    if not compiled.lead.graphs and (compiled.passed or (compiled.ending == "time" and compiled.has_returned)):
        return no_fault.not_compiled(runs)
    if runs.is_cut_short and (not compiled.has_returned or compiled.ending in ("hang", "memory")):
        return no_fault.without_a_result(runs)
    return no_fault.summed_up(runs, list(answers.values()))


def _unexamined(runs: Runs, report: Report) -> Finding:
    """With the graphs that were compiled and that the budget left no time to compare."""
    process = runs.compiled.lead
    is_compared = runs.has_run("shadow") and runs.shadow.ending not in ("time", "interrupted")
    if report.verdict != "inconclusive" or is_compared or runs.compiled.ending in ("hang", "memory"):
        return Finding(report)
    compared = {record.graph for record in runs.shadow.all(GraphRan)} if runs.has_run("shadow") else set()
    numbers = sorted(
        {record.graph for record in process.all(Kept)} - compared - {r.graph for r in process.all(Restarted)}
    )
    graphs = [graph for number in numbers for graph in captures_of(process, number)]
    # A script that was stopped in its first step has not shown whether it differentiates.
    may_train = process.first(Differentiated) or runs.compiled.calls <= 1
    outputs = list(range(max((len(graph.outputs) for graph in graphs), default=0))) if may_train else []
    return Finding(report, setup=Setup.at(process, runs.compiled.calls), graphs=graphs, differentiated=outputs)


def _notes(runs: Runs, report: Report) -> list[str]:
    notes = [*runs.project.notes, *report.notes]
    if report.verdict != "needs_environment":
        notes += refusals.notes(runs.compiled)
    if len(callers := [process for process in runs.compiled.processes if process.first(FirstCall)]) > 1:
        notes.append(f"{len(callers)} processes of the script made compiled calls.")
    if runs.has_run("shadow") and any(record.subject == "collectives" for record in runs.shadow.all(Noted)):
        notes.append("Compiled graphs talk to other ranks. They were compared with local copies in place of that.")
    if any(record.subject == "idle child" for record in runs.compiled.all(Noted)):
        notes.append("The script leaves an idle child process behind, for which Python itself would wait.")
    if runs.observer.has_fake_tensors:
        notes.append(fake_tensors.NOTE)
    elif runs.observer.mapped_from_cuda:
        notes.append("The script is written for CUDA, and was mapped to the CPU. A GPU compiles it differently.")
    elif runs.project.mentions_cuda and not runs.observer.uses_cuda:
        notes.append("The script mentions CUDA but chose the CPU here. A GPU compiles it differently.")
    if runs.observer.interprets_kernels:
        notes.append("Triton's interpreter ran its kernels, each in its first configuration and outside any graph.")
    if trouble := runs.project.mentions_cuda and runs.observer.interpreter.facts.gpu_trouble:
        notes.append(f"The GPU here runs no kernel: {trouble}")
    if runs.options.symptom not in ("auto", report.verdict):
        notes.append(f"The symptom that was asked for, {runs.options.symptom}, did not show.")
    return notes


def _is_the_interpreters(report: Report) -> bool:
    """It has its own speed and memory, lacks some of the language, and cannot run on the tensors of a trace."""
    is_raised_in_it = report.error is not None and "triton/runtime/" in report.error.traceback
    return is_raised_in_it or report.verdict in ("slow", "hang", "memory")


def completed(runs: Runs, finding: Finding) -> Finding:
    report, observer = finding.report, runs.observer
    if observer.interprets_kernels and _is_the_interpreters(report):
        summary = "Triton's interpreter cannot stand in for the GPU that this script needs. Run the job on a GPU."
        finding = Finding(report := Report(verdict="inconclusive", summary=summary, error=report.error))
    if report.verdict == "healthy" and observer.mapped_from_cuda:
        summary = "Mapped to the CPU, this CUDA script shows no fault. Run the job on a GPU to learn more."
        report = report.model_copy(update={"verdict": "inconclusive", "summary": summary})
    finding = replace(finding, runs=runs)
    setup = finding.setup if finding.failure else Setup.at(runs.compiled.lead, runs.compiled.calls)
    size = Size(lines=runs.project.lines, ops=sum(graph.ops for graph in runs.compiled.lead.graphs))
    breaks = [] if report.error else no_fault.graph_breaks(runs)
    report = report.model_copy(
        update={"frontend": setup.frontend, "original": size, "notes": _notes(runs, report), "graph_breaks": breaks}
    )
    if runs.has_run("eager"):
        report = report.model_copy(update={"failing_in_eager": failed_tests(runs.eager)})
    # A graph that was rebuilt from a trace can fail for how it was rebuilt.
    if runs.project.trace_summary and (not finding.failure or shows_another_fault(runs.project.log, report)):
        return Finding(Report(verdict="inconclusive", summary=runs.project.trace_summary, notes=report.notes))
    report = held_against_log(report, f"{runs.project.log}\n{runs.options.log}", observer.interpreter.facts.torch)
    if not finding.failure and not finding.graphs:
        return replace(finding, report=report)
    finding = replace(finding, setup=replace(finding.setup, variables=variables_of(observer)))
    if own_namespaces(observer.source_text):
        finding = replace(finding, setup=replace(finding.setup, operators=registrations(runs.project)))
    return replace(finding, report=report)


def diagnose(observer: Observer) -> Finding:
    if not observer.project.entry:
        return Finding(no_fault.inconclusive(observer.project.trace_summary))
    runs = Runs(observer, patient=False)
    has_no_gpu = observer.options.device == "cpu" or not observer.interpreter.facts.cuda
    if has_no_gpu and lacks_cuda(runs.compiled) and observer.map_to_cpu():
        observer.progress.log("The script needs CUDA, so it is mapped to the CPU.")
        runs = Runs(observer, patient=False)
    found = examined(runs)
    if isinstance(found, dict) and runs.would_get_further and not observer.progress.stop.is_set():
        observer.progress.log("No fault so far, and the script goes on. Giving it more time.")
        runs = Runs(observer, patient=True)
        found = examined(runs)
    is_still_open = isinstance(found, dict) and observer.mapped_from_cuda and not observer.progress.stop.is_set()
    if is_still_open and (traced := fake_tensors.tracing_fault(observer)):
        runs, found = traced
        observer.has_fake_tensors = True
    elif isinstance(found, dict) and not observer.progress.stop.is_set():
        if isinstance(cached := stale_cache.with_the_users_graphs(runs, examined), Report):
            found = Finding(cached)
        elif cached:
            found["cache"] = cached
    observer.progress.begin("diagnose")
    return completed(runs, found if isinstance(found, Finding) else _unexamined(runs, _without_a_finding(runs, found)))
