"""What a bug did on each runtime."""

from sqlmodel import Session

from torchrepro_minify.contract.report import RuntimeResult
from torchrepro_minify.draft.body import RESULTS
from torchrepro_minify.draft.text import one_line
from torchrepro_server.store.bug_tables import Bug, BugResult
from torchrepro_server.store.bugs import fixes, history
from torchrepro_server.store.database import now
from torchrepro_server.store.tables import Job


def record(session: Session, bug: Bug, job: Job, found: RuntimeResult) -> None:
    """Store a result of `bug`'s own repro, and draw the conclusions for it and for the bugs that it is merged into."""
    runtime, torch = one_line(found.runtime, 100), one_line(found.torch, 100)
    where = f"{runtime} (torch {torch})"
    if job.task == "recheck":
        history.record(session, bug, job.submitter, "checked", f"rechecked it on {where}: it {RESULTS[found.result]}")
    earlier = session.get(BugResult, (bug.id, runtime, torch))
    is_published_again = earlier is not None and (earlier.job_id, earlier.result) == (job.id, found.result)
    if found.result == "fails" and not is_published_again:
        fixes.notice_failure(session, bug, torch, job.submitter, where)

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
            failures=_counted(earlier.failures if earlier else 0, found.result == "fails", job),
            passes=_counted(earlier.passes if earlier else 0, found.result == "passes", job),
        )
        session.merge(row)
    fixes.infer(session, bug)


def _counted(so_far: int, happened: bool, job: Job) -> int:
    """Any other job publishes its results several times, and they come from a repro of its own."""
    return so_far + happened if job.task == "recheck" else max(so_far, int(happened))
