"""Upkeep that nobody asks for. Any number of processes may run it at once."""

import logging
from datetime import timedelta

from sqlmodel import col, select

from torchrepro_server.settings import Settings
from torchrepro_server.store import attempts, blobs, removal, workers
from torchrepro_server.store.database import Database, now
from torchrepro_server.store.tables import ENDED, Job

log = logging.getLogger(__name__)


def expire_leases(database: Database, settings: Settings, everything: bool = False) -> None:
    """Take jobs from workers that fell silent, or from all workers when none can be alive."""
    with database.read() as session:
        expired = select(Job).where(Job.status == "running")
        if not everything:
            expired = expired.where(col(Job.lease_until) <= now(session))
        if session.exec(expired.limit(1)).first() is None:
            return
    with database.write() as session:
        released = session.exec(expired.with_for_update(skip_locked=True)).all()
        for job in released:
            job.lost_attempts += 1
            attempts.release(session, job, f"Attempt {job.attempt} lost its worker.", settings)
    # Only now is it true: the commit may fail.
    for job in released:
        log.warning("job=%s attempt=%d lost its worker and is now %s", job.id, job.attempt, job.status)


def apply_retention(database: Database, settings: Settings) -> None:
    while True:
        with database.write(bulk=True) as session:
            cutoff = now(session) - timedelta(days=settings.retention_days)
            # The test of `created_at` follows from that of `finished_at`, and is the one that has an index.
            old = select(Job).where(Job.created_at < cutoff, col(Job.finished_at) < cutoff, col(Job.status).in_(ENDED))
            own = old.where(col(Job.part_of).is_(None))  # The others go with the job that found them.
            batch = session.exec(own.limit(10).with_for_update(skip_locked=True)).all()
            for job in batch:
                removal.delete(session, job)
        for job in batch:
            log.info("job=%s removed after %g days", job.id, settings.retention_days)
        if not batch:
            break
    with database.write() as session:
        workers.forget_old(session)
    blobs.collect_garbage(database)
