"""Merging two bugs, and splitting them again."""

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, select, update

from torchrepro_server.store.bug_tables import Bug, Sighting
from torchrepro_server.store.bugs import family, fixes, history
from torchrepro_server.store.bugs.edits import find, find_unmerged
from torchrepro_server.store.jobs import ConflictError
from torchrepro_server.store.tables import Job


def merge(session: Session, bug_id: int, into: int, actor: str) -> Bug:
    """Returns the bug that now stands for both. It keeps its own state, assignee, notes, repro and results."""
    _lock_with_jobs(session, bug_id)
    bug = find_unmerged(session, bug_id)
    target = family.lineage(session, find(session, into))[-1]
    if target is bug:
        raise ConflictError(f"Bug {bug.id} cannot be merged into itself.", "Name a bug that is not part of it.")
    bug.merged_into = target.id
    history.record(session, bug, actor, "merged", f"merged it into bug {target.id}")
    history.record(session, target, actor, "merged", f"merged bug {bug.id} into it")
    _move_jobs(session, bug, target)
    family.recount(session, target)
    fixes.notice_merge(session, bug, target, actor)
    return target


def unmerge(session: Session, bug_id: int, actor: str) -> Bug:
    """The bug gets back every job with its fingerprint, those that came since the merge too.

    Each of the two then has the state and the fix that it would have had without the merge.
    """
    _lock_with_jobs(session, bug_id)
    bug = find(session, bug_id)
    if bug.merged_into is None:
        raise ConflictError(
            f"Bug {bug.id} is not merged into another.", "Name the bug that was merged, not its target."
        )
    former = session.get_one(Bug, bug.merged_into)
    bug.merged_into = None
    history.record(session, bug, actor, "unmerged", f"split it from bug {former.id}")
    history.record(session, former, actor, "unmerged", f"split bug {bug.id} from it")
    _move_jobs(session, bug, bug)
    family.recount(session, former)
    for each in family.lineage(session, former):
        fixes.reconsider(session, each, actor)
    return bug


def _belongs_to(session: Session, bug_id: int) -> ColumnElement[bool]:
    seen = select(Sighting.job_id).where(col(Sighting.bug_id).in_(family.member_ids(session, bug_id)))
    reusing = select(Job.id).where(col(Job.reused_from).in_(seen)).correlate(None)
    return col(Job.id).in_(seen.union_all(reusing))


def _lock_with_jobs(session: Session, bug_id: int) -> None:
    find(session, bug_id)
    family.lock_with_jobs(session, lambda: _belongs_to(session, bug_id))


def _move_jobs(session: Session, bug: Bug, to: Bug) -> None:
    session.exec(update(Job).where(_belongs_to(session, bug.id)).values(bug_id=to.id))
