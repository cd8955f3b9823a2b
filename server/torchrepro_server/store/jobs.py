"""Jobs as their users see them: queued, listed and ended."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sqlalchemy import ColumnElement, func, literal, tuple_
from sqlmodel import Session, col, select

from torchrepro_minify.contract.errors import BadInputError
from torchrepro_server.settings import Settings
from torchrepro_server.store.database import now, take_lock
from torchrepro_server.store.search import matching
from torchrepro_server.store.tables import ENDED, Job, Status, Task

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


class QueueFullError(BadInputError):
    pass


class ConflictError(BadInputError):
    pass


@dataclass(frozen=True)
class JobFilter:
    status: Status | None = None
    verdict: str | None = None
    task: Task | None = None
    bug_id: int | None = None
    has_repro: bool | None = None
    submitter: str | None = None
    search: str | None = None
    ended: bool = False
    token_id: int | None = None


def enqueue(session: Session, job: Job, settings: Settings) -> Job:
    """Queue a job, or return the one that its idempotency key has already made."""
    take_lock(session, "queue")
    if earlier := repeated(session, job):
        return earlier
    require_room(session, job.token_id, settings)
    session.add(job)
    return job


def repeated(session: Session, job: Job) -> Job | None:
    """The job that this one's idempotency key has already made."""
    earlier = with_key(session, job.token_id, job.idempotency_key)
    if earlier and (earlier.upload_id, earlier.options) != (job.upload_id, job.options):
        raise ConflictError(
            f"This Idempotency-Key made job {earlier.id}, which has another upload or other options.",
            "Use a new key for a new job.",
        )
    return earlier


def with_key(session: Session, token_id: int | None, key: str | None) -> Job | None:
    if key is None:
        return None
    return session.exec(select(Job).where(Job.token_id == token_id, Job.idempotency_key == key)).first()


def require_room(session: Session, token_id: int | None, settings: Settings) -> None:
    waiting = select(func.count()).where(Job.status == "queued")
    mend = "Try again when some have started, or cancel some."
    if session.exec(waiting).one() >= settings.max_queued:
        raise QueueFullError(f"The queue is at its limit of {settings.max_queued} waiting jobs.", mend)
    if token_id and session.exec(waiting.where(Job.token_id == token_id)).one() >= settings.max_queued_per_token:
        raise QueueFullError(f"This token is at its limit of {settings.max_queued_per_token} waiting jobs.", mend)


def lock(session: Session, job_id: str) -> Job | None:
    """The job, which nobody else can change until this write transaction ends."""
    return session.get(Job, job_id, with_for_update=True)


def page(session: Session, wanted: JobFilter, cursor: str | None, limit: int) -> tuple[list[Job], str | None]:
    """Jobs from the newest back, and the cursor of the next page."""
    query = select(Job)
    for name in ("status", "verdict", "task", "bug_id", "has_repro", "submitter", "token_id"):
        if (value := getattr(wanted, name)) is not None:
            query = query.where(getattr(Job, name) == value)
    if wanted.ended:
        query = query.where(col(Job.status).in_(ENDED))
    if wanted.search:
        query = query.where(*matching.jobs_with(session, wanted.search))
    if cursor:
        query = query.where(_before(*_parse_cursor(cursor)))
    jobs = list(session.exec(query.order_by(col(Job.created_at).desc(), col(Job.id).desc()).limit(limit + 1)))
    if len(jobs) <= limit:
        return jobs, None
    last = jobs[limit - 1]
    return jobs[:limit], f"{(last.created_at - EPOCH) // MICROSECOND}-{last.id}"


def queue_position(session: Session, job: Job) -> int:
    """1 for the job that is next on its device."""
    ahead = select(func.count()).where(Job.status == "queued", Job.device == job.device)
    return session.exec(ahead.where(_before(job.created_at, job.id))).one() + 1


def end(session: Session, job: Job, status: Status) -> None:
    """End a locked job. Its worker, if it has one, can write nothing more."""
    job.finished_at = now(session)
    job.status = status
    job.lease_until = None


def _before(created_at: datetime, job_id: str) -> ColumnElement[bool]:
    column = col(Job.created_at)
    return tuple_(column, col(Job.id)) < tuple_(literal(created_at, column.type), literal(job_id))  # type: ignore[attr-defined]


def _parse_cursor(cursor: str) -> tuple[datetime, str]:
    match = re.fullmatch(r"([0-9]{1,17})-([0-9a-f]+)", cursor)
    if match is None:
        raise BadInputError("The cursor is not one that this service gave out.", "Pass a list's `next` as it is.")
    return EPOCH + int(match[1]) * MICROSECOND, match[2]
