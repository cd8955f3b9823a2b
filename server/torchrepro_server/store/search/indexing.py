"""Keeping the searched text in step: it is written in the flush that changes its job or its bug."""

from typing import Any

from sqlalchemy import Connection, event, exists, insert, select, update
from sqlalchemy.orm.attributes import get_history
from sqlmodel import Session, col

from torchrepro_server.store import blob_text
from torchrepro_server.store.bug_tables import Bug
from torchrepro_server.store.search.tables import BugText, JobText
from torchrepro_server.store.search.words import searchable
from torchrepro_server.store.tables import Artifact, Job

# A bug has the best of its jobs' texts, and there are far fewer bugs than jobs.
_LONGEST_OF_A_BUG = 20_000
_LONGEST_OF_A_JOB = 4000

_JOB_SOURCES = ("title", "filename", "report", "has_repro", "error")
_BUG_SOURCES = ("title", "summary", "notes", "assignee", "fingerprint", "upstream_url", "report", "repro_id")


def follow_changes() -> None:
    """Calling it again does nothing."""
    for model, inserted, updated in ((Job, _job_inserted, _job_updated), (Bug, _bug_inserted, _bug_updated)):
        if not event.contains(model, "after_insert", inserted):
            event.listen(model, "after_insert", inserted)
            event.listen(model, "after_update", updated)


def index_missing(connection: Connection) -> None:
    """Write the text of the jobs and bugs that an earlier version stored."""
    jobs = select(Job).where(~exists().where(col(JobText.job_id) == Job.id)).order_by(col(Job.created_at))
    bugs = select(Bug).where(~exists().where(col(BugText.id) == Bug.id))
    with Session(connection) as session:
        for batch in session.scalars(jobs.execution_options(yield_per=500)).partitions():
            connection.execute(insert(JobText), [_job_text(connection, job) for job in batch])
        for bug in session.scalars(bugs.execution_options(yield_per=500)):
            _bug_inserted(None, connection, bug)


def _job_inserted(_: object, connection: Connection, job: Job) -> None:
    connection.execute(insert(JobText), _job_text(connection, job))


def _job_updated(_: object, connection: Connection, job: Job) -> None:
    if any(get_history(job, name).has_changes() for name in _JOB_SOURCES):
        connection.execute(update(JobText).where(col(JobText.job_id) == job.id).values(_job_text(connection, job)))


def _bug_inserted(_: object, connection: Connection, bug: Bug) -> None:
    connection.execute(insert(BugText), {"id": bug.id, "body": _bug_text(connection, bug)})


def _bug_updated(_: object, connection: Connection, bug: Bug) -> None:
    if any(get_history(bug, name).has_changes() for name in _BUG_SOURCES):
        connection.execute(update(BugText).where(col(BugText.id) == bug.id).values(body=_bug_text(connection, bug)))


def _job_text(connection: Connection, job: Job) -> dict[str, str]:
    repro_id = None
    if job.has_repro:
        # A job that reuses a result is inserted before its own artifacts are.
        owners = col(Artifact.job_id).in_([job.id, job.reused_from or job.id])
        repro_id = connection.scalar(select(col(Artifact.blob_id)).where(owners, col(Artifact.name) == "repro.py"))
    found = _findings(connection, job.report or {}, repro_id, _LONGEST_OF_A_JOB)
    named = (job.title, job.filename, job.options.get("note"))
    return {
        "job_id": job.id,
        "name": searchable(*named) if job.task == "minify" else "",
        "body": searchable(*named, (job.error or {}).get("cause"), *found),
    }


def _bug_text(connection: Connection, bug: Bug) -> str:
    found = _findings(connection, bug.report, bug.repro_id, _LONGEST_OF_A_BUG)
    return searchable(bug.title, bug.notes, bug.assignee, bug.fingerprint, bug.upstream_url, *found)


def _findings(connection: Connection, report: dict[str, Any], repro_id: int | None, longest: int) -> list[str]:
    """The summary, the error as the script and as its repro give it, and the repro."""
    error, repro = report.get("error") or {}, report.get("repro") or {}
    texts = [report.get("summary", ""), f"{error['type']}: {error['message']}" if error else ""]
    # A log names its error last.
    texts.append(repro.get("log", "")[-longest // 4 :])
    if repro_text := blob_text.start_of(connection, repro_id, longest):
        texts.append(repro_text)
    return [text[:longest] for text in texts]
