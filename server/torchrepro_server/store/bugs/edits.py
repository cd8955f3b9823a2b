"""What people do to bugs: change, merge, unmerge and delete them."""

from typing import Annotated, Any

from packaging.version import InvalidVersion, Version
from pydantic import BaseModel, ConfigDict, Field, HttpUrl, StringConstraints, ValidationError, field_validator
from sqlalchemy import ColumnElement
from sqlmodel import Session, col, delete, select, update
from sqlmodel.sql.expression import SelectOfScalar

from torchrepro_minify.contract.errors import BadInputError
from torchrepro_server.store.bugs import family, history, results
from torchrepro_server.store.bugs.tables import Bug, Sighting, State
from torchrepro_server.store.jobs import ConflictError
from torchrepro_server.store.tables import Job


class NoSuchBugError(BadInputError):
    def __init__(self, bug_id: int) -> None:
        super().__init__(f"There is no bug {bug_id}.", "Check its number in the list of bugs.")


class BugChange(BaseModel):
    """Only the fields that are sent change. Null or an empty string clears one."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    title: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)] = ""
    state: State = "new"
    assignee: str | None = Field(default=None, max_length=100)
    upstream_url: str | None = Field(default=None, max_length=2000)
    fixed_in: str | None = Field(default=None, max_length=100, description="The first torch that has the fix.")
    notes: str | None = Field(default=None, max_length=20_000)

    @field_validator("assignee", "upstream_url", "fixed_in", mode="before")
    @classmethod
    def _blank_is_null(cls, value: Any) -> Any:
        return value.strip() or None if isinstance(value, str) else value

    @field_validator("upstream_url")
    @classmethod
    def _is_a_link(cls, url: str | None) -> str | None:
        try:
            return url and str(HttpUrl(url))
        except ValidationError:
            raise ValueError("it must be a link that starts with https:// or http://") from None

    @field_validator("fixed_in")
    @classmethod
    def _is_a_version(cls, torch: str | None) -> str | None:
        try:
            return torch and Version(torch).public
        except InvalidVersion:
            raise ValueError("it must be a version of torch, such as 2.14.1") from None


def find(session: Session, bug_id: int) -> Bug:
    bug = session.get(Bug, bug_id) if 0 < bug_id < 2**31 else None
    if bug is None:
        raise NoSuchBugError(bug_id)
    return bug


def find_unmerged(session: Session, bug_id: int) -> Bug:
    bug = find(session, bug_id)
    if bug.merged_into is not None:
        shown = family.lineage(session, bug)[-1]
        raise ConflictError(f"Bug {bug.id} is merged into bug {shown.id}.", f"Use bug {shown.id}, or unmerge it first.")
    return bug


def change(session: Session, bug_id: int, wanted: BugChange, actor: str) -> Bug:
    family.lock_bugs(session)
    bug = find_unmerged(session, bug_id)
    for name, value in wanted.model_dump(exclude_unset=True).items():
        value = (value or "").replace("\r\n", "\n") if name == "notes" else value
        if value != getattr(bug, name):
            history.record(session, bug, actor, "changed", _describe(name, getattr(bug, name), value))
            setattr(bug, name, value)
    return bug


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
    results.infer_fix(session, target)
    return target


def unmerge(session: Session, bug_id: int, actor: str) -> Bug:
    """The bug gets back every job with its fingerprint, those that came since the merge too."""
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
    return bug


def remove(session: Session, bug_id: int) -> None:
    """For a repro that must not be kept. The bugs that were merged into it go too."""
    family.lock_bugs(session)
    ids = family.member_ids(session, find_unmerged(session, bug_id).id)
    if job_id := session.exec(select(Job.id).where(col(Job.bug_id).in_(ids))).first():
        raise ConflictError(
            f"Bug {bug_id} still has jobs, such as {job_id}.", "Delete them first, or set its state to `invalid`."
        )
    session.exec(delete(Bug).where(col(Bug.id).in_(ids)))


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


def _describe(name: str, old: str | None, new: str | None) -> str:
    if name == "notes":
        return "edited the notes"
    if name == "state":
        return f"changed the state from {old} to {new}"
    label = {"upstream_url": "upstream link", "fixed_in": "version with the fix"}.get(name, name)
    return f"set the {label} to {new}" if new else f"cleared the {label}"
