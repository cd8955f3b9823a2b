"""Cures a script's faults one after another, and tells of them."""

import contextlib
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

from torchrepro_minify.contract.report import Cure, Graphs, StepTimes, Tried
from torchrepro_minify.pipeline.cure import cost, wording
from torchrepro_minify.pipeline.cure.faults import Occurrence, Record, followed
from torchrepro_minify.pipeline.cure.ladder import rungs
from torchrepro_minify.pipeline.cure.suspects import clues_to
from torchrepro_minify.pipeline.cure.trial import Examiner, Trial, may_be_further
from torchrepro_minify.pipeline.publish import PATCH_NAME, Publisher
from torchrepro_minify.pipeline.subject import Part, Subject
from torchrepro_minify.pipeline.suites import failed_tests, test_of
from torchrepro_minify.remedies import diffs
from torchrepro_minify.remedies.patch import Patch
from torchrepro_minify.remedies.remedy import Clues, Remedy
from torchrepro_minify.runtime.observer import Observer
from torchrepro_minify.search.loop import OutOfTimeError
from torchrepro_minify.symptoms.finding import Finding

_MOST_REMEDIES = 8
"""In one patch. A reviewer would not take more."""
_TRIALS_OF_A_RUNG, _EDITS_OF_A_RUNG = 4, 12
"""A trial compiles the whole script. An edit that eager rejects costs far less."""
NO_CURE = "No change that was tried cures it."
OUT_OF_TIME = "The job ended before it had found a cure."


class Treatment:
    def __init__(
        self, subject: Subject, finding: Finding, observer: Observer, publisher: Publisher, known: Collection[str]
    ) -> None:
        """`finding` is the subject's fault as `observer` has seen it."""
        self._first, self._publisher, self._known = finding, publisher, known
        self._examiner, self._progress = Examiner(observer), observer.progress
        self._torch = observer.interpreter.facts.torch
        self._patch = Patch.empty(observer.project)
        self._records = [Record(subject, test_of(finding))]
        self._open: Occurrence | None = Occurrence(self._records[0], finding, subject)
        self._last = self._open
        self._clear: Trial | None = None
        self._tried: list[Tried] = []
        self._why_not, self._may_go_on = NO_CURE, False
        self._costs: tuple[Graphs, StepTimes] = Graphs(), StepTimes()

    def parts(self) -> Iterator[Part]:
        """Each ends with something to publish."""
        while self._open:
            yield self._cure_next
        if self._clear:
            yield self._weigh

    def later_parts(self) -> Iterator[Part]:
        """For a script that the trials cut short. They may take the rest of the budget."""
        while self._may_go_on:
            yield self._go_on
            yield from self.parts() if self._open else ()

    def _trials(self, rung: Iterator[Remedy], fault: Occurrence, clues: Clues) -> Iterator[Trial]:
        for remedy in islice(rung, _EDITS_OF_A_RUNG):
            comment = wording.comment(remedy, fault.subject.report, self._torch)
            patch = self._patch.having(remedy, comment, clues.request, self._torch)
            if objection := remedy.edits and self._examiner.objection_in_eager(patch, fault.finding):
                self._tried.append(Tried(description=remedy.does, result=objection))
            else:
                self._progress.log(f"Trying a patch on the script. {remedy.does}")
                yield self._examiner.examine(patch, fault.finding)

    def _climb(self, fault: Occurrence) -> None:
        """A rung's remedies all get their turn before what one of them leaves is taken for a further fault."""
        subject, is_first = fault.subject, fault.record is self._records[0]
        report = subject.report.model_copy(update={"error": fault.finding.report.error})
        clues = clues_to(fault.finding, subject.outcome, report, self._patch.project, not fault.is_borrowed)
        for rung in rungs(subject, clues, self._known if is_first else (), self._tried):
            failed: list[Trial] = []
            for trial in islice(self._trials(rung, fault, clues), _TRIALS_OF_A_RUNG):
                if trial.is_clear:
                    self._note(failed)
                    return self._accept(trial, fault, None)
                failed.append(trial)
            for trial in islice((own for own in failed if may_be_further(own, fault.finding)), 1):
                self._progress.log(f"With the patch, the script shows something else. {trial.result}")
                if further := followed(trial, fault, self._records):
                    return self._accept(trial, fault, further)
            self._note(failed)
        return None

    def _note(self, failed: list[Trial]) -> None:
        self._tried += [Tried(description=trial.patch.remedies[-1].does, result=trial.result) for trial in failed]

    def _accept(self, trial: Trial, fault: Occurrence, further: Occurrence | None) -> None:
        record, before = fault.record, fault.finding.runs
        record.remedies.append(trial.patch.remedies[-1])
        record.is_cured = True
        if before and trial.runs.compiled.ending == "exit":
            still = failed_tests(trial.runs.compiled)
            record.tests += [test for test in failed_tests(before.compiled) if test not in still]
        self._merge(record, further)
        self._patch, self._clear = trial.patch, None if further else trial
        self._may_go_on = not further and trial.runs.would_get_further
        self._reopen(further)

    def _merge(self, record: Record, further: Occurrence | None) -> None:
        """Two ops with one guilty function are one fault, though each gave a repro."""
        cause = record.cause and (record.cause.file, record.cause.line)
        same = (own for own in self._records if own.cause and (own.cause.file, own.cause.line) == cause)
        if (first := next(same, record)) is not record and not (further and further.record is record):
            first.remedies += record.remedies
            first.tests += record.tests
            self._records.remove(record)

    def _reopen(self, further: Occurrence | None) -> None:
        if further:
            further.record.is_cured, self._last = False, further
            self._open = further if len(self._patch.remedies) < _MOST_REMEDIES else None

    def _cure_next(self, _subject: Subject) -> dict[str, Any]:
        fault, self._open = self._open, None
        assert fault
        try:
            self._climb(fault)
        except OutOfTimeError:
            self._why_not = OUT_OF_TIME
        return self._fields()

    def _weigh(self, subject: Subject) -> dict[str, Any]:
        assert self._clear
        subject.limits(0)
        subject.say("Timing a step in eager, compiled and cured.")
        cured = self._clear.runs
        self._costs = cost.graphs(self._first, subject.report.stage, cured), cost.step_times(self._first, cured)
        return self._fields()

    def _go_on(self, subject: Subject) -> dict[str, Any]:
        """A later fault may be the first again, so the patch is no longer verified once one shows."""
        subject.say("The patch is ready. Examining more of the script with it, for as long as the budget lasts.")
        self._may_go_on = False
        try:
            trial = self._examiner.examine(self._patch, self._last.finding, patient=True)
        except OutOfTimeError:
            trial = None
        if trial and trial.finding:
            self._clear, self._why_not = None, f"Further on, the patched script shows a fault. {trial.result}"
            with contextlib.suppress(OutOfTimeError):
                self._reopen(followed(trial, self._last, self._records))
        elif trial and trial.is_clear:
            self._clear = trial
        return self._fields()

    def _cure(self) -> Cure:
        does = " ".join(remedy.does for remedy in self._patch.remedies)
        left = [number for number, record in enumerate(self._records, 1) if not record.is_cured]
        if self._clear:
            checked = wording.how_checked(self._clear)
        elif does and left:
            checked = f"With the patch, the script shows fault {left[0]}. {self._why_not}"
            checked = "With the patch, the script shows a further fault." if self._open else checked
        else:
            checked = self._why_not if does else ""
        return Cure(
            verified=self._clear is not None,
            description=does or self._why_not,
            checked=checked,
            graphs=self._costs[0],
            step_ms=self._costs[1],
            changes=diffs.changes(self._patch),
            tried=list(dict.fromkeys(self._tried)),
        )

    def _fields(self) -> dict[str, Any]:
        """It also writes the patch, and the files of each further fault."""
        if diff := diffs.unified(self._patch):
            self._publisher.write(PATCH_NAME, diff)
        waiting = self._open.record if self._open and not self._open.record.remedies else None
        numbers = list(enumerate((record for record in self._records if record is not waiting), 1))
        for number, record in numbers[1:]:
            own = {"cause": record.cause, "workarounds": record.workarounds(1), "faults": [record.fault(1)]}
            report, text = record.subject.report.model_copy(update=own), record.subject.outcome.text
            self._publisher.write_report(report, text, self._records[0].subject.case.artifacts, number)
        runs = self._clear.runs if self._clear else self._last.finding.runs
        return {
            "cure": self._cure(),
            "cause": self._records[0].cause,
            "faults": [record.fault(number) for number, record in numbers],
            "workarounds": [item for number, record in numbers for item in record.workarounds(number)],
            "failing_in_eager": failed_tests(runs.eager) if runs and runs.has_run("eager") else [],
        }
