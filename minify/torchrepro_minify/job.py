"""One job, from intake to report."""

import contextlib
import json
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

from torchrepro_minify import intake
from torchrepro_minify.contract.errors import BadInputError
from torchrepro_minify.contract.events import Event
from torchrepro_minify.contract.report import Fault, Report
from torchrepro_minify.contract.spec import JobSpec
from torchrepro_minify.isolation.host import Isolation
from torchrepro_minify.pipeline import capture, resume, shortfall
from torchrepro_minify.pipeline.case import Case, Opening
from torchrepro_minify.pipeline.cure.start import Curing, known_at
from torchrepro_minify.pipeline.diagnose.verdict import diagnose
from torchrepro_minify.pipeline.explain import explain
from torchrepro_minify.pipeline.explain.runtimes import result_on
from torchrepro_minify.pipeline.publish import Publisher, environment, with_repro
from torchrepro_minify.pipeline.replay import examined
from torchrepro_minify.pipeline.routes.choice import reproduce
from torchrepro_minify.pipeline.routes.openings import openings
from torchrepro_minify.pipeline.subject import Subject
from torchrepro_minify.pipeline.suites import test_of
from torchrepro_minify.runtime import users_cache
from torchrepro_minify.runtime.interpreter import REPRO_NAME, Interpreter
from torchrepro_minify.runtime.observer import Observer, files_of
from torchrepro_minify.runtime.progress import Progress
from torchrepro_minify.symptoms.finding import Finding

_CURE_OBSERVATIONS = 3
"""The time that a cure is left, in what it took to see the fault. The patch matters more than a shorter repro."""
_CURE_SHARE = 0.3
"""Of what is then left of the budget, at most."""
_DEEPEST_CALL = 10_000
"""A walk of a syntax tree takes several frames for each term of a long sum."""


@contextlib.contextmanager
def _room_for_deep_trees() -> Iterator[None]:
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(max(before, _DEEPEST_CALL))
    try:
        yield
    finally:
        sys.setrecursionlimit(before)


def new_interpreter(spec: JobSpec, progress: Progress) -> Interpreter:
    work = spec.work.resolve()
    isolation = Isolation(work, spec.access, spec.leftovers)
    return Interpreter(spec.python.absolute(), work, progress, spec.memory_limit, isolation)


def run_job(
    spec: JobSpec,
    emit: Callable[[Event], None],
    stop: threading.Event,
    interpreter_for: Callable[[JobSpec, Progress], Interpreter] = new_interpreter,
) -> Report:
    """Setting `stop` ends the search early: the best candidate so far is still verified and published."""
    progress = Progress(spec.options.budget, emit, stop)
    progress.begin("intake")
    if not spec.python.is_file():
        raise BadInputError(f"There is no interpreter at {spec.python}.", "Name a Python that has torch.")
    with contextlib.closing(interpreter_for(spec, progress)) as interpreter:
        return carry_out(spec, interpreter)


@_room_for_deep_trees()
def carry_out(spec: JobSpec, interpreter: Interpreter) -> Report:
    work = spec.work.resolve()
    private = [work, spec.input.absolute().parent, spec.python.parent.parent]
    publisher = Publisher(spec.out, interpreter.progress, private)
    if spec.task == "recheck":
        return _recheck(spec, interpreter, publisher)
    project = intake.prepare(spec.input, spec.options, work, spec.unpack_limits)
    to_patch = _project_to_patch(spec, project)
    interpreter.isolation.admit(files_of(to_patch or project))
    users_cache.copy_newest_kernels(interpreter.isolation.users_caches, interpreter.kernels)
    case = _case(spec, project, interpreter)
    if spec.task == "capture":
        return publisher.publish(capture.pack(case, project, spec.out / capture.FILE_NAME), None, case.artifacts)
    observer = Observer(to_patch, spec.options, interpreter) if to_patch else case.observer
    return _minify(spec, case, project, publisher, observer)


def _project_to_patch(spec: JobSpec, given: intake.Project) -> intake.Project | None:
    if spec.project is None:
        return None
    if given.capture is None:
        raise BadInputError("--project is for a capture, and this input is its own project.", "Leave it out.")
    return intake.prepare(spec.project, spec.options, spec.work.resolve() / "to-patch", spec.unpack_limits)


def _observed(spec: JobSpec, observer: Observer) -> tuple[Finding, list[Opening]]:
    """With the openings that an earlier job left."""
    if spec.options.device == "cuda" and not observer.interpreter.facts.cuda:
        trouble = observer.interpreter.facts.gpu_trouble
        why = f"the GPU here runs no kernel ({trouble})" if trouble else "this runtime has none"
        summary = f"The job asks for a CUDA device, and {why}. The option `device=cpu` maps it to the CPU."
        return Finding(Report(verdict="needs_environment", summary=summary, missing=["a CUDA device"])), []
    if earlier := resume.taken_up(spec, observer):
        finding = earlier[0] if earlier[0].failure else examined(earlier[0], spec.options, observer.interpreter)
        if finding.failure or finding.graphs:
            return finding, earlier[1][:1]
        observer.progress.log("Its graphs show no fault, so the script runs from its start.")
    return diagnose(observer), []


def _case(spec: JobSpec, project: intake.Project, interpreter: Interpreter) -> Case:
    options = spec.options
    if project.capture:
        finding, stored = capture.unpack(project.capture, interpreter)
        finding = finding if finding.failure else examined(finding, options, interpreter)
        case = Case(finding, options, interpreter, None, partial(iter, stored), {}, [])
        where = finding.report.environment
        uses_cuda, mapped = (
            bool(where and where.device == "cuda" and interpreter.facts.cuda),
            bool(where and where.mapped_from_cuda),
        )
    else:
        interpreter.progress.begin("observe")
        observer = Observer(project, options, interpreter)
        finding, stored = _observed(spec, observer)
        case = Case(
            finding,
            options,
            interpreter,
            observer,
            lambda: chain(stored, openings(finding, observer)),
            observer.logs,
            [],
        )
        uses_cuda, mapped = observer.uses_cuda, observer.mapped_from_cuda and not observer.has_fake_tensors
    where = environment(interpreter.facts, uses_cuda, mapped)
    return replace(case, finding=finding.saying(environment=where, title=options.title or project.title))


def _minify(
    spec: JobSpec, case: Case, project: intake.Project, publisher: Publisher, script: Observer | None
) -> Report:
    """`script` runs what a cure is to patch."""
    finding, progress = case.finding, case.interpreter.progress
    publisher.announce(_as_diagnosed(case) if finding.failure else finding.report)
    progress.reserved = min(_CURE_OBSERVATIONS * progress.seconds, _CURE_SHARE * progress.left) * spec.options.explain
    outcome = reproduce(case) if finding.failure else None
    if finding.failure and not outcome and (found := _in_its_draws(case)):
        case = replace(case, finding=(finding := found), notes=[])
        outcome = reproduce(case)
    progress.reserved = 0
    report = finding.report.model_copy(update={"notes": [*finding.report.notes, *case.notes]})
    if settings := case.artifacts.pop("torch_settings.json", None):
        report = report.model_copy(update={"torch_settings": json.loads(settings)})
    if outcome:
        report = with_repro(replace(finding, report=report), outcome, project)
    elif finding.failure:
        report = _without_repro(case, report)
    if finding.failure:
        told = report.model_dump(include={"verdict", "summary", "location", "fingerprint"})
        first = Fault(**told, tests=test_of(finding), repro=REPRO_NAME if outcome else None)
        report = report.model_copy(update={"faults": [first]})
    progress.begin("report")
    if left := resume.leave(case, outcome, project, spec):
        report = report.model_copy(update={"notes": [*report.notes, left]})
    report = publisher.publish(
        shortfall.noted(report, case, outcome), outcome.text if outcome else None, case.artifacts
    )
    if outcome and outcome.proof.verified and spec.options.explain and not progress.stop.is_set():
        progress.begin("explain")
        subject, known = Subject(case, outcome, report, spec.other_runtimes), known_at(spec.known)
        curing = Curing(subject, script, publisher, known.kinds)
        for fuller in explain(subject, curing.parts(), curing.later_parts(), known.is_explained):
            artifacts = dict(case.artifacts)  # A lane may be adding to them.
            report = publisher.publish(shortfall.noted(fuller, case, outcome), outcome.text, artifacts)
    return report


def _in_its_draws(case: Case) -> Finding | None:
    """The watch meets the compiler's own generator, which a search replaces with eager's. An examination tries both."""
    draws = any(step.draws for graph in case.finding.graphs for step in graph.steps)
    if case.observer or case.is_out_of_time or not draws:
        return None
    found = examined(replace(case.finding, failure=None), case.options, case.interpreter)
    return found if found.failure else None


def _without_repro(case: Case, report: Report) -> Report:
    if case.observer is None and not case.is_out_of_time:
        summary = (
            f"The captured fault does not show on torch {case.interpreter.facts.torch} here. It was: {report.summary}"
        )
        return report.model_copy(update={"verdict": "inconclusive", "summary": summary, "blame": None})
    notes = [*report.notes, "No self-contained file showed the fault, so there is no repro."]
    return _as_diagnosed(replace(case, finding=replace(case.finding, report=report))).model_copy(
        update={"notes": notes}
    )


def _as_diagnosed(case: Case) -> Report:
    failure = case.finding.failure
    assert failure
    identity = failure.fingerprint(()) if failure.is_known_without_repro else None
    stage = case.finding.frontend.stage_fields(failure.stage)
    return case.finding.report.model_copy(update={**stage, "fingerprint": identity})


def _recheck(spec: JobSpec, interpreter: Interpreter, publisher: Publisher) -> Report:
    report = Report.model_validate_json((spec.input / "report.json").read_bytes())
    interpreter.progress.begin("verify")
    text = (spec.input / REPRO_NAME).read_text(encoding="utf-8")
    result = result_on(interpreter, spec.options.runtime or "default", text, report)
    publisher.write("recheck.json", result.model_dump_json(indent=2))
    interpreter.progress.published()
    return report
