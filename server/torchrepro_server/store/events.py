"""A job's log of events."""

from collections.abc import Iterable

from sqlmodel import Session, col, select

from torchrepro_minify.contract.events import Event
from torchrepro_server.store.tables import Job, JobEvent

MAX_TEXT = 2000


def append(session: Session, job: Job, events: Iterable[Event], limit: int) -> None:
    """Record events of a locked job. Past the limit they still move its progress, but the log stays as it is."""
    for event in events:
        job.progress = event.model_dump(exclude={"kind", "text"})
        if job.event_count >= limit:
            continue
        job.event_count += 1
        data = event.model_dump() | {"text": "" if event.kind == "best" else event.text[:MAX_TEXT]}
        if job.event_count == limit:
            data |= {"kind": "log", "text": f"The limit of {limit} events is reached. Later ones are not kept."}
        session.add(JobEvent(job_id=job.id, number=job.event_count, attempt=job.attempt, data=data))


def remark(session: Session, job: Job, text: str, limit: int) -> None:
    """Add a line of the service's own to the log."""
    progress = job.progress or {"step": "intake", "seconds": 0}
    append(session, job, [Event(kind="log", text=text, **progress)], limit)


def after(session: Session, job_id: str, number: int = 0, limit: int | None = None) -> list[JobEvent]:
    query = select(JobEvent).where(JobEvent.job_id == job_id, JobEvent.number > number)
    return list(session.exec(query.order_by(col(JobEvent.number)).limit(limit)))
