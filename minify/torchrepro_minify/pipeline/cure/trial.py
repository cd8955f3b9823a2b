"""Examines the patched script as the job examined the original, on the compile cache that the fault left."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path

from torchrepro_minify.contract.report import Checked, Unchecked
from torchrepro_minify.intake import Project
from torchrepro_minify.judge.variations import DISTURBED
from torchrepro_minify.pipeline.diagnose import verdict
from torchrepro_minify.pipeline.suites import failed_tests, test_of
from torchrepro_minify.remedies.patch import Patch
from torchrepro_minify.runtime.observer import Observer
from torchrepro_minify.runtime.run import Run
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.search.loop import OutOfTimeError
from torchrepro_minify.symptoms.accuracy.story import Departure, Story, unexcused
from torchrepro_minify.symptoms.finding import Finding
from torchrepro_minify.symptoms.order import SYMPTOMS
from torchrepro_minify.symptoms.symptom import Clear, NoTime
from torchrepro_minify.wire.differences import BACKENDS_OWN, PRINTED, Site
from torchrepro_minify.wire.records import Fatal

_SAME_ERROR = 0.05
"""A remedy that moves a wrong result by less than this share of its error has not touched the fault."""


@dataclass(frozen=True)
class Trial:
    patch: Patch
    runs: Runs
    finding: Finding | None = None
    """What the patched script shows."""
    objection: str = ""
    """Why it proves nothing, or why the patch will not do, though no fault showed."""
    checked: Checked | None = None
    unchecked: tuple[Unchecked, ...] = ()

    @property
    def is_clear(self) -> bool:
        return self.finding is None and not self.objection

    @property
    def result(self) -> str:
        return self.objection or (self.finding.report.summary if self.finding else "")


def _ending(run: Run) -> tuple[object, ...]:
    return run.failed, run.calls, [record.error.type for record in run.all(Fatal)], failed_tests(run)


def _written_line(project: Project) -> Callable[[Site], int]:
    return cache(lambda site: place.line if (place := project.locate(Path(site.file), site.line)) else site.line)


def _counts(gap: Departure) -> bool:
    """Of what is printed, only the fractions count. Logs and tracebacks give line numbers, which a patch moves."""
    return gap.path not in (PRINTED, f"{PRINTED} at") and not gap.path.startswith(BACKENDS_OWN)


def _is_as_wrong(before: Finding, after: Finding) -> bool:
    old, new = before.report.accuracy, after.report.accuracy
    if old is None or new is None or before.failure != after.failure or after.call > before.call:
        return False
    return (
        abs(new.error - old.error) <= _SAME_ERROR * old.error if old.error and new.error else old.detail == new.detail
    )


def may_be_further(trial: Trial, before: Finding) -> bool:
    """Whether the remedy may have cured its fault, and the script shows another."""
    after, remedy = trial.finding, trial.patch.remedies[-1]
    if after is None or remedy.can_bring_faults:
        return False
    if after.call > before.call:
        return True
    has_moved = before.report.location != after.report.location
    if after.report.verdict == "crash":  # It would have been the first finding, unless another crash stood before it.
        return before.report.verdict == "crash" and (
            has_moved or bool(remedy.screen and before.failure != after.failure)
        )
    if after.report.verdict == "accuracy":  # A larger error hides a smaller one, so it need not have changed.
        return remedy.is_thorough or not _is_as_wrong(before, after)
    return has_moved or before.failure != after.failure


class Examiner:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._in_eager: dict[int | None, Run] = {}

    @cached_property
    def _unpatched(self) -> Runs:
        return Runs(self._observer, patient=False)

    def _eager(self, last_call: int | None) -> Run:
        if last_call not in self._in_eager:
            self._in_eager[last_call] = self._unpatched.again("eager", last_call=last_call)
        return self._in_eager[last_call]

    def _changed_meaning(self, runs: Runs, fault: Finding, last_call: int | None, patched: Run) -> str:
        """How the patched script departs from the original, with compilation off in both."""
        original, line_of = self._eager(last_call), _written_line(self._observer.project)
        # Nothing switches export off, so a step that fails ends the original in eager too.
        gets_further = fault.frontend.has_steps and original.calls <= fault.call and not patched.failed
        if (
            not gets_further
            and "time" not in (original.ending, patched.ending)
            and _ending(original) != _ending(patched)
        ):
            error = next((f": it raises {record.error.type}" for record in patched.all(Fatal)), "")
            return f"In eager, the script then ends otherwise{error}."
        every = Story(original, line_of).gaps(Story(patched, _written_line(runs.project)))
        disturbed = [(DISTURBED, partial(self._unpatched.again, "eager", last_call=last_call, disturbed=True))]
        gaps = unexcused(filter(_counts, every), disturbed, line_of)
        return f"In eager, the script then computes something else: {gaps[0].difference.detail}." if gaps else ""

    def _runs(self, patch: Patch, patient: bool) -> Runs:
        return Runs(self._observer.of_patched(patch.project, patch.prelude), patient)

    def objection_in_eager(self, patch: Patch, fault: Finding) -> str:
        """Up to the fault. It compiles nothing, so it is the quick way to reject an edit."""
        runs, last_call = self._runs(patch, patient=False), max(1, fault.call)
        return self._changed_meaning(runs, fault, last_call, runs.again("eager", last_call=last_call))

    def _raise_if_late(self) -> None:
        """A trial that the budget cut short proves nothing."""
        if self._observer.progress.left <= 1 or self._observer.progress.stop.is_set():
            raise OutOfTimeError

    def examine(self, patch: Patch, fault: Finding, patient: bool = False) -> Trial:
        """What an edit costs in speed is reported with it, and is no further fault."""
        self._raise_if_late()
        runs, is_slow = self._runs(patch, patient), fault.report.verdict == "slow"
        has_edits = any(remedy.edits or remedy.mark or remedy.can_bring_faults for remedy in patch.remedies)
        symptoms = [symptom for symptom in SYMPTOMS if symptom.name != "slow" or is_slow or not has_edits]
        found = verdict.examined(runs, symptoms)
        self._raise_if_late()
        if isinstance(found, Finding):
            finding = verdict.completed(runs, found)
            return Trial(patch, runs, finding) if finding.failure else Trial(patch, runs, None, finding.report.summary)
        if runs.furthest.calls < fault.call and runs.would_get_further and not patient:
            return self.examine(patch, fault, patient=True)
        own = [found[symptom.name] for symptom in symptoms if type(fault.failure) in symptom.failures]
        if any(isinstance(answer, NoTime) for answer in own):
            raise OutOfTimeError
        doubts = [f"It leaves out {answer.what}: {answer.why}." for answer in own if not isinstance(answer, Clear)]
        objection = next(iter(doubts), "") or self._objection(runs, fault)
        checked = accuracy.fields.get("checked") if isinstance(accuracy := found["accuracy"], Clear) else None
        unchecked = tuple(answer for answer in found.values() if isinstance(answer, Unchecked))
        return Trial(patch, runs, None, objection, checked, unchecked)

    def _objection(self, runs: Runs, fault: Finding) -> str:
        compiled = runs.compiled
        if not compiled.lead.graphs:
            return "Nothing is compiled then."
        if runs.furthest.calls < fault.call and compiled.ending != "exit":
            return f"The script did not get as far as call {fault.call}, in which the fault came."
        if compiled.failed and not runs.eager.failed:
            return "The script then fails when it is compiled, and only then."
        if still := set(test_of(fault)) & set(failed_tests(compiled)) - set(failed_tests(runs.eager)):
            return f"{still.pop()} still fails."
        return self._changed_meaning(runs, fault, runs.last_call, runs.eager)
