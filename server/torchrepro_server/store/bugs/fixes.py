"""What a bug's results mean: which torch has the fix, and whether the bug has come back."""

import math
from collections.abc import Sequence

from packaging.version import Version
from sqlalchemy import Connection
from sqlmodel import Session, col, select

from torchrepro_minify.contract.versions import OLDEST, version
from torchrepro_server.store.bug_tables import Bug, BugResult
from torchrepro_server.store.bugs import family, history

MOST_PASSES = 30
_BY_LUCK = 0.05
"""How often a flaky bug that is not fixed may still pass every run that is asked of it."""


def passes_needed(bug: Bug, rows: Sequence[BugResult]) -> int:
    """How many passes show a fix: more than one if its repro has both failed and passed on one torch."""
    repro = bug.parsed_report().repro
    mixed = [row for row in rows if row.failures and row.passes]
    failures = sum(row.failures for row in mixed) + (repro.failures if repro else 0)
    runs = sum(row.failures + row.passes for row in mixed) + (repro.runs if repro else 0)
    if failures >= runs:
        return 1
    # So few runs flatter the rate as often as not, so one more pass is counted against it.
    needed = math.log(_BY_LUCK) / math.log(1 - failures / (runs + 1)) if failures > 0 else MOST_PASSES
    return min(max(math.ceil(needed), 2), MOST_PASSES)


def infer(session: Session, bug: Bug) -> None:
    """Work out `failed_on` and, unless a person has named it, `fixed_in`, for the bug and those that it is merged into.

    The fix is in the oldest torch on which the bug's own repro passes, and that is newer than every failure of its
    family. A duplicate's failure speaks against a fix, but its pass says nothing of another repro.
    """
    for each in family.lineage(session, bug):
        failing = max(_newest_failing(session, member) for member in family.members(session, each))
        each.failed_on = str(failing)
        if each.fixed_in_by is None:
            fix = _first_passing(session, each, after=failing)
            each.revise(fixed_in=str(fix) if fix else None)


def infer_missing(connection: Connection) -> None:
    """Do so for the bugs that an earlier version stored."""
    with Session(connection) as session:
        for bug in session.exec(select(Bug).where(col(Bug.failed_on).is_(None))).all():
            infer(session, bug)
        session.flush()


def notice_failure(session: Session, failing: Bug, torch: str, actor: str, where: str) -> None:
    """Regress each fixed bug that the failure counts for, or say why not. Call it before the failure is stored.

    That includes a merged one, so that it comes out of its merge in the right state.
    """
    for bug in family.lineage(session, failing):
        if bug.state != "fixed" and not bug.regression:
            continue
        line, meaning = _line(session, bug, failing)
        if version(torch) >= line:
            known = bug.regression["by"] if bug.regression else []
            if bug.state == "fixed":
                bug.revise(state="regressed")
                history.record(session, bug, actor, "regressed", f"saw it come back on {where}")
            bug.regression = {"by": sorted({*known, failing.id})}
        elif bug.state == "fixed":
            what = "It" if failing is bug else f"Its duplicate, bug {failing.id},"
            why = f"{what} failed on torch {torch}, and it stayed fixed because that is older than {line}, {meaning}."
            _excuse(session, bug, failing, actor, why)


def notice_merge(session: Session, duplicate: Bug, target: Bug, actor: str) -> None:
    """The duplicate's failures so far count against the target's `fixed_in`, but are no news of a regression."""
    failed_on, fix = duplicate.failed_on, target.fixed_in
    if target.state == "fixed" and failed_on and fix and version(failed_on) >= version(fix):
        why = (
            f"Bug {duplicate.id} had failed on torch {failed_on} before the merge. Only a new failure is a regression."
        )
        _excuse(session, target, duplicate, actor, why)
    infer(session, target)


def reconsider(session: Session, bug: Bug, actor: str) -> None:
    """After a split, the bug keeps only the conclusions that its remaining fingerprints support."""
    remaining = family.member_ids(session, bug.id)
    if bug.regression:
        bug.regression = {"by": [member for member in bug.regression["by"] if member in remaining]}
        if not bug.regression["by"]:
            bug.revise(state="fixed")
            history.record(
                session, bug, actor, "changed", "set it back to fixed: only what was split from it had failed"
            )
    if bug.excused and bug.excused["by"] not in remaining:
        bug.excused = None
    infer(session, bug)


def _line(session: Session, bug: Bug, failing: Bug) -> tuple[Version, str]:
    """The oldest torch on which a failure of `failing` regresses `bug`, and what that torch is.

    Only those two bugs decide it, so that no merge of a third can hide a regression.
    """
    if bug.fixed_in and bug.fixed_in_by:
        return version(bug.fixed_in), f"where {bug.fixed_in_by} recorded the fix"
    own = _newest_failing(session, bug)
    known = max(own, _newest_failing(session, failing))
    if (fix := _first_passing(session, bug, after=own)) and fix > known:
        return fix, "the first on which its repro passes"
    return known, "the newest on which it was known to fail"


def _excuse(session: Session, bug: Bug, failing: Bug, actor: str, why: str) -> None:
    if why != bug.stays_fixed:
        bug.excused = {"by": failing.id, "why": why}
        history.record(session, bug, actor, "excused", f"found no regression. {why}")


def _newest_failing(session: Session, bug: Bug) -> Version:
    """Of its own repro. A later pass on the same torch does not undo a failure."""
    where = bug.parsed_report().environment
    found = [row.torch for row in family.results(session, bug) if row.failures] + ([where.torch] if where else [])
    return max(map(version, found), default=OLDEST)


def _first_passing(session: Session, bug: Bug, after: Version) -> Version | None:
    rows = family.results(session, bug)
    needed = passes_needed(bug, rows)
    passing = [version(row.torch) for row in rows if row.result == "passes" and row.passes >= needed]
    return min((torch for torch in passing if torch > after), default=None)
