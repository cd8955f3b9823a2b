"""A bug together with those that were merged into it."""

from collections.abc import Callable

from sqlalchemy import ColumnElement, func
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar

from torchrepro_minify.contract.versions import version
from torchrepro_server.store.bug_tables import Bug, BugResult, Sighting
from torchrepro_server.store.database import take_lock
from torchrepro_server.store.tables import Job


def lock_bugs(session: Session) -> None:
    """One lock for all bugs: writes are brief and rare, and a merge can then never race a job that joins.

    Whoever needs rows of jobs too locks those first, as a worker does.
    """
    take_lock(session, "bugs")


def lock_with_jobs(session: Session, wanted: Callable[[], ColumnElement[bool]]) -> None:
    """Lock the bugs and the `wanted` jobs.

    A publishing worker holds its job and waits for the bugs' lock, so whoever has that must not wait for a job.
    """

    def jobs() -> SelectOfScalar[str]:
        return select(Job.id).where(wanted()).order_by(col(Job.id))

    while True:
        with session.begin_nested() as attempt:
            session.exec(jobs().with_for_update()).all()
            lock_bugs(session)
            # A job may have joined between the two locks. If it is busy, let go of everything and start again.
            held = set(session.exec(jobs().with_for_update(skip_locked=True)))
            if held >= set(session.exec(jobs())):
                session.expire_all()
                return
            attempt.rollback()


def lineage(session: Session, bug: Bug) -> list[Bug]:
    """The bug, the one that it was merged into, and so on. The last is the one that the queue shows."""
    chain = [bug]
    while chain[-1].merged_into is not None:
        chain.append(session.get_one(Bug, chain[-1].merged_into))
    return chain


def member_ids(session: Session, bug_id: int) -> list[int]:
    found, newest = [bug_id], [bug_id]
    while newest := list(session.exec(select(Bug.id).where(col(Bug.merged_into).in_(newest)))):
        found += newest
    return found


def members(session: Session, bug: Bug) -> list[Bug]:
    """The bug first, and then all that were merged into it, at any depth."""
    return [session.get_one(Bug, member) for member in member_ids(session, bug.id)]


def merged_into(session: Session, bug: Bug) -> list[Bug]:
    return list(session.exec(select(Bug).where(Bug.merged_into == bug.id).order_by(col(Bug.id))))


def results(session: Session, bug: Bug) -> list[BugResult]:
    """Those of the bug's own repro, from the oldest torch to the newest. A duplicate's repro is another program."""
    rows = session.exec(select(BugResult).where(BugResult.bug_id == bug.id))
    return sorted(rows, key=lambda row: (version(row.torch), row.runtime))


def recount(session: Session, bug: Bug) -> None:
    for each in lineage(session, bug):
        totals = select(func.count(), func.min(Sighting.seen_at), func.max(Sighting.seen_at))
        theirs = col(Sighting.bug_id).in_(member_ids(session, each.id))
        each.count, each.first_seen, each.last_seen = session.exec(totals.where(theirs)).one()
