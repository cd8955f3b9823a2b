"""A bug together with those that were merged into it."""

from sqlalchemy import func
from sqlmodel import Session, col, select

from torchrepro_server.store.bugs.tables import Bug, BugResult, Sighting
from torchrepro_server.store.database import take_lock


def lock_bugs(session: Session) -> None:
    """One lock for all bugs: writes are brief and rare, and a merge can then never race a job that joins.

    Whoever needs rows of jobs too locks those first, as a worker does.
    """
    take_lock(session, "bugs")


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


def merged_into(session: Session, bug: Bug) -> list[Bug]:
    return list(session.exec(select(Bug).where(Bug.merged_into == bug.id).order_by(col(Bug.id))))


def results(session: Session, bug: Bug) -> list[BugResult]:
    """The oldest first."""
    query = select(BugResult).where(col(BugResult.bug_id).in_(member_ids(session, bug.id)))
    return list(session.exec(query.order_by(col(BugResult.checked_at))))


def recount(session: Session, bug: Bug) -> None:
    for each in lineage(session, bug):
        totals = select(func.count(), func.min(Sighting.seen_at), func.max(Sighting.seen_at))
        theirs = col(Sighting.bug_id).in_(member_ids(session, each.id))
        each.count, each.first_seen, each.last_seen = session.exec(totals.where(theirs)).one()
