"""Rechecks the open bugs on a runtime that they have not run on. A job of these starts only when nothing else waits."""

from sqlmodel import Session, col, select

from torchrepro_server.recheck_jobs import jobs_for
from torchrepro_server.settings import Settings
from torchrepro_server.store import jobs, workers
from torchrepro_server.store.bug_tables import OPEN, Bug, BugResult
from torchrepro_server.store.database import Database
from torchrepro_server.store.tables import ENDED, Job

SUBMITTER = "torchrepro"


def _is_its_turn(session: Session) -> bool:
    waiting = (col(Job.status) == "queued") | (col(Job.status).not_in(ENDED) & (col(Job.submitter) == SUBMITTER))
    return (
        session.exec(select(Job.id).where(col(Job.status).in_(["queued", "running"]), waiting).limit(1)).first() is None
    )


def _next(session: Session) -> tuple[Bug, workers.Offer, str] | None:
    for offer in {(offer.name, offer.torch, offer.device): offer for offer in workers.fleet(session).live}.values():
        has_run = select(BugResult.bug_id).where(BugResult.bug_id == Bug.id, BugResult.torch == offer.torch).exists()
        # A recheck that failed or was cancelled is not made again.
        key = f"catch-up {offer.name} {offer.torch}"
        was_tried = (
            select(Job.id)
            .where(Job.bug_id == Bug.id, col(Job.idempotency_key).startswith(key, autoescape=True))
            .exists()
        )
        wanted = select(Bug).where(
            col(Bug.state).in_(OPEN), col(Bug.merged_into).is_(None), col(Bug.repro_id).is_not(None)
        )
        if bug := session.exec(
            wanted.where(Bug.device == offer.device, ~has_run, ~was_tried).order_by(col(Bug.id).desc()).limit(1)
        ).first():
            return bug, offer, f"{key} {bug.id}"
    return None


def catch_up(database: Database, settings: Settings) -> Job | None:
    with database.read() as session:
        found = _next(session) if settings.catch_up and _is_its_turn(session) else None
    if found is None:
        return None
    bug, offer, key = found
    [job] = jobs_for(database, settings, bug, [offer.name])
    job.submitter, job.idempotency_key = SUBMITTER, key
    with database.write() as session:
        return jobs.enqueue(session, job, settings)
