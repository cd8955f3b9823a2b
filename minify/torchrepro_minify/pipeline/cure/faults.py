"""The faults of one script, as they come to light."""

from dataclasses import dataclass, field, replace
from functools import partial

from torchrepro_minify.contract.report import Cause, Fault, Workaround, numbered
from torchrepro_minify.pipeline.case import Case
from torchrepro_minify.pipeline.cure.trial import Trial
from torchrepro_minify.pipeline.publish import with_repro
from torchrepro_minify.pipeline.routes.choice import reproduce
from torchrepro_minify.pipeline.routes.openings import openings
from torchrepro_minify.pipeline.subject import Subject
from torchrepro_minify.pipeline.suites import test_of
from torchrepro_minify.remedies.patch import guarded
from torchrepro_minify.remedies.remedy import Remedy
from torchrepro_minify.runtime.places import torch_file
from torchrepro_minify.symptoms.finding import Finding
from torchrepro_minify.wire.records import Fatal

_SLIPS = (
    "TypeError",
    "KeyError",
    "IndexError",
    "AttributeError",
    "NameError",
    "UnboundLocalError",
    "ZeroDivisionError",
)
"""What Python itself raises. A line that calls into C++ gets that code's errors, which are none of these as a rule."""


def _where_it_slips(subject: Subject) -> Cause | None:
    """A `raise` or an `assert` only notices a fault. Any other line that raises is one."""
    failing = subject.outcome.proof.failing
    error = fatal.error if failing and (fatal := failing.first(Fatal)) and subject.report.blame == "torch" else None
    frame = error.frames[-1] if error and error.frames and error.type in _SLIPS else None
    if frame is None or (file := torch_file(frame.file)) is None or frame.text.startswith(("raise", "assert")):
        return None
    evidence = "The repro's error comes from this line, which does not mean to raise."
    return Cause(package="torch", file=file, line=frame.line, function=frame.name, evidence=evidence)


@dataclass(eq=False)
class Record:
    """One distinct fault, which may show at several lines."""

    subject: Subject
    tests: list[str]
    remedies: list[Remedy] = field(default_factory=list)
    is_cured: bool = False

    @property
    def cause(self) -> Cause | None:
        found = (remedy.cause for remedy in self.remedies if remedy.cause)
        return next(found, None) or _where_it_slips(self.subject) or self.subject.report.cause

    def fault(self, number: int) -> Fault:
        told = self.subject.report.model_dump(include={"verdict", "summary", "location", "fingerprint"})
        tests = list(dict.fromkeys(self.tests))
        return Fault(**told, tests=tests, repro=numbered("repro.py", number), is_cured=self.is_cured)

    def workarounds(self, number: int) -> list[Workaround]:
        torch = self.subject.case.interpreter.facts.torch
        return [
            Workaround(
                change=guarded(own, torch) if own.is_private else own.shown,
                verified=self.is_cured,
                description=own.does,
                kinds=list(own.kinds),
                fault=number,
            )
            for own in self.remedies
        ]


@dataclass(frozen=True)
class Occurrence:
    """A fault where it shows now."""

    record: Record
    finding: Finding
    subject: Subject
    """With a repro of it, run under the cures so far."""
    is_borrowed: bool = False
    """That repro was made where the fault showed before."""


def _reduced(trial: Trial, finding: Finding, first: Subject) -> Subject | None:
    """The search runs under the cures so far, so that it cannot slip to a known fault. Verification does not."""
    observer = trial.runs.observer
    finding = finding.saying(environment=first.report.environment, notes=[])
    case = Case(finding, observer.options, observer.interpreter, observer, partial(openings, finding, observer), {}, [])
    outcome = reproduce(case)
    first.limits(0)
    if outcome is None or not outcome.proof.verified:
        return None
    marks = [remedy.mark for remedy in trial.patch.remedies[-1:] if remedy.mark]
    if any(mark in outcome.text for mark in marks):
        return None
    report = with_repro(finding, outcome, observer.project)
    return Subject(case, outcome, report, {})


def _is_one_fault(known: Subject, new: Subject) -> bool:
    """A repro that still has all the ops of a known one is verified without that one's cure, so it proves no other."""
    ops = set(known.outcome.draft.ops)
    return known.report.fingerprint == new.report.fingerprint or bool(ops and ops <= set(new.outcome.draft.ops))


def followed(trial: Trial, before: Occurrence, records: list[Record]) -> Occurrence | None:
    """The fault that the patched script shows, unless the patch brought it or it has no repro. A new one is added."""
    finding, earlier = trial.finding, before.subject
    assert finding and finding.failure
    if finding.failure.is_known_without_repro and finding.failure == before.finding.failure:
        case = replace(earlier.case, interpreter=trial.runs.observer.interpreter)
        is_screened = trial.patch.remedies[-1].screen is not None
        found = None if is_screened else Occurrence(before.record, finding, replace(earlier, case=case), True)
    elif subject := _reduced(trial, finding, records[0].subject):
        record = next((own for own in records if _is_one_fault(own.subject, subject)), None) or Record(subject, [])
        is_unmoved = record is before.record and subject.report.location == earlier.report.location
        is_new = not is_unmoved or finding.call > before.finding.call or trial.patch.remedies[-1].prelude
        found = Occurrence(record, finding, subject) if is_new else None
    else:
        found = None
    if found:
        found.record.tests += test_of(finding)
        records += [] if found.record in records else [found.record]
    return found
