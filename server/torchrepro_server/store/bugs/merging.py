"""Merging two bugs, and splitting them again."""

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, select, update
from sqlmodel.sql.expression import SelectOfScalar

from torchrepro_server.store.bugs import family, fixes, history
from torchrepro_server.store.bugs.edits import find, find_unmerged
from torchrepro_server.store.bugs.tables import Bug, Sighting
from torchrepro_server.store.jobs import ConflictError
from torchrepro_server.store.tables import Job


def merge(session: Session, bug_id: int, into: int, actor: str) -> Bug:
    """Returns the bug that now stands for both. It keeps its own state, assignee, notes and repro."""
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
    fixes.infer(session, target)
    return target


def unmerge(session: Session, bug_id: int, actor: str) -> Bug:
    """The bug gets back every job with its fingerprint, those that came since the merge too.

    Its former target gets back the state and the fix that those jobs had cost it.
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
    for each in [bug, *family.lineage(session, former)]:
        fixes.reconsider(session, each, actor)
    return bug


def _belongs_to(session: Session, bug_id: int) -> ColumnElement[bool]:
    seen = select(Sighting.job_id).where(col(Sighting.bug_id).in_(family.member_ids(session, bug_id)))
    reusing = select(Job.id).where(col(Job.reused_from).in_(seen)).correlate(None)
    return col(Job.id).in_(seen.union_all(reusing))


def _lock_with_jobs(session: Session, bug_id: int) -> None:
    """A publishing worker holds its job and waits for the bugs' lock, so whoever has that must not wait for a job."""
    find(session, bug_id)

    def its_jobs() -> SelectOfScalar[str]:
        return select(Job.id).where(_belongs_to(session, bug_id)).order_by(col(Job.id))

    while True:
        with session.begin_nested() as attempt:
            session.exec(its_jobs().with_for_update()).all()
            family.lock_bugs(session)
            # A job may have joined between the two locks. If it is busy, let go of everything and start again.
            held = set(session.exec(its_jobs().with_for_update(skip_locked=True)))
            if held >= set(session.exec(its_jobs())):
                session.expire_all()
                return
            attempt.rollback()


def _move_jobs(session: Session, bug: Bug, to: Bug) -> None:
    session.exec(update(Job).where(_belongs_to(session, bug.id)).values(bug_id=to.id))
