"""Which tests meet a fault, where the script is pytest."""

from torchrepro_minify.runtime.run import Run
from torchrepro_minify.symptoms.finding import Finding
from torchrepro_minify.wire.records import Entered, FailedTest


def failed_tests(run: Run) -> list[str]:
    return list(dict.fromkeys(record.test for record in run.all(FailedTest)))


def entered_at(finding: Finding) -> Entered | None:
    records = finding.runs.furthest.lead.all(Entered) if finding.runs else []
    return next((record for record in reversed(records) if record.call <= finding.call), None)


def test_of(finding: Finding) -> list[str]:
    """The one that made the guilty call. Workers of xdist each count their own calls, so it is not known there."""
    callers = [process for process in finding.runs.furthest.processes if process.name] if finding.runs else []
    return [entered.test] if len(callers) == 1 and (entered := entered_at(finding)) and entered.test else []
