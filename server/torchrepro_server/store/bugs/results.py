"""Where a bug fails and where it is fixed, and noticing when it comes back."""

from packaging.version import InvalidVersion, Version
from sqlmodel import Session, col, select

from torchrepro_minify.contract.report import RuntimeResult
from torchrepro_minify.draft.body import RESULTS
from torchrepro_minify.draft.text import one_line
from torchrepro_server.store.bugs import family, history
from torchrepro_server.store.bugs.tables import Bug, BugResult
from torchrepro_server.store.database import now
from torchrepro_server.store.tables import Job

_OLDEST = Version("0")


def version(torch: str) -> Version:
    """`2.13.0+cpu` and `2.13.0+cu130` are equally new. What is no version is older than any."""
    try:
        return Version(Version(torch).public)
    except InvalidVersion:
        return _OLDEST


def by_runtime(session: Session, bug: Bug) -> list[BugResult]:
    """The latest result of the bug's family on each runtime, from the oldest torch to the newest."""
    query = select(BugResult).where(col(BugResult.bug_id).in_(family.member_ids(session, bug.id)))
    latest = {(row.runtime, row.torch): row for row in session.exec(query.order_by(col(BugResult.checked_at)))}
    return sorted(latest.values(), key=lambda row: (version(row.torch), row.runtime))


def record(session: Session, bug: Bug, job: Job, found: RuntimeResult) -> None:
    """Store a result of `bug`'s own repro, and draw the conclusions for the bug that the queue shows."""
    runtime, torch = one_line(found.runtime, 100), one_line(found.torch, 100)
    shown = family.lineage(session, bug)[-1]
    fixed_from = version(shown.fixed_in) if shown.fixed_in else _newest_failing(by_runtime(session, shown))
    where = f"{runtime} (torch {torch})"

    earlier = session.get(BugResult, (bug.id, runtime, torch))
    if job.task == "recheck":
        history.record(session, shown, job.submitter, "checked", f"rechecked it on {where}: it {RESULTS[found.result]}")
    # A run that could not finish says nothing against an earlier one that did.
    if earlier is None or found.result != "unknown":
        row = BugResult(
            bug_id=bug.id,
            runtime=runtime,
            torch=torch,
            result=found.result,
            detail=found.detail[:2000],
            job_id=job.id,
            checked_at=now(session),
        )
        session.merge(row)

    if found.result == "fails" and version(torch) >= fixed_from:
        shown.fixed_in = None
        if shown.state == "fixed":
            shown.state = "regressed"
            history.record(session, shown, job.submitter, "regressed", f"saw it come back on {where}")
    infer_fix(session, shown)


def infer_fix(session: Session, bug: Bug) -> None:
    """The fix is in the oldest torch that passes and is newer than all that fail. A person decides the state."""
    rows = by_runtime(session, bug)
    newest_failing = _newest_failing(rows)
    passing = [version(row.torch) for row in rows if row.result == "passes" and version(row.torch) > newest_failing]
    if passing and (bug.fixed_in is None or min(passing) < version(bug.fixed_in)):
        bug.fixed_in = str(min(passing))


def _newest_failing(rows: list[BugResult]) -> Version:
    return max((version(row.torch) for row in rows if row.result == "fails"), default=_OLDEST)
