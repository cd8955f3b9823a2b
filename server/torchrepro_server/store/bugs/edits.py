"""What people do to bugs: change and delete them."""

from typing import Annotated, Any

from packaging.version import InvalidVersion, Version
from pydantic import BaseModel, ConfigDict, Field, HttpUrl, StringConstraints, ValidationError, field_validator
from sqlalchemy import ColumnElement
from sqlmodel import Session, col, delete, select

from torchrepro_minify.contract.errors import BadInputError
from torchrepro_server.store.bug_tables import Bug, State
from torchrepro_server.store.bugs import assignees, family, history
from torchrepro_server.store.jobs import ConflictError
from torchrepro_server.store.tables import Job

_LABELS = {"upstream_url": "upstream link", "fixed_in": "version with the fix"}


class NoSuchBugError(BadInputError):
    def __init__(self, bug_id: int) -> None:
        super().__init__(f"There is no bug {bug_id}.", "Check its number in the list of bugs.")


class StaleEditError(ConflictError):
    """Somebody changed `fields` after the version that an edit was made from."""

    def __init__(self, bug: Bug, fields: list[str]) -> None:
        changed = " and the ".join(_LABELS.get(name, name) for name in fields)
        super().__init__(
            f"Someone else has changed the {changed} of bug {bug.id}, so nothing was saved.",
            f"Look at the bug as it is now, and send the change again with version {bug.version}.",
        )
        self.bug = bug
        self.fields = fields


class BugChange(BaseModel):
    """Only the fields that are sent change. Null or an empty string clears one."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    title: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)] = Field(
        default="", description="The bug's title."
    )
    state: State = Field(default="new", description="Where it stands in triage.")
    assignee: str | None = Field(default=None, max_length=100, description="Who works on it.")
    upstream_url: str | None = Field(default=None, max_length=2000, description="The link to its issue.")
    fixed_in: str | None = Field(default=None, max_length=100, description="The first torch that has the fix.")
    notes: str | None = Field(default=None, max_length=20_000, description="The team's notes.")
    version: int | None = Field(
        default=None, ge=1, description="The one that you read. 409 if a field that is sent has changed since."
    )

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
    values = wanted.model_dump(exclude_unset=True, exclude={"version"})
    if "notes" in values:
        values["notes"] = (values["notes"] or "").replace("\r\n", "\n")
    if name := values.get("assignee"):
        values["assignee"] = next(iter(assignees.spellings(session, name, but_for=bug)), name)
    changes = {name: value for name, value in values.items() if value != getattr(bug, name)}
    if wanted.version and (stale := [name for name in changes if bug.field_versions.get(name, 1) > wanted.version]):
        raise StaleEditError(bug, stale)

    for name, value in changes.items():
        replaced = getattr(bug, name)
        history.record(session, bug, actor, "changed", _describe(name, replaced, value), replaced or None)
    bug.revise(**changes)
    bug.renamed |= "title" in changes
    if "fixed_in" in changes or (values.get("fixed_in") and not bug.fixed_in_by):
        bug.fixed_in_by = actor if bug.fixed_in else None
    return bug


def remove(session: Session, bug_id: int) -> None:
    """For a repro that must not be kept. Its rechecks, which hold copies, go too, and so do its duplicates."""
    find(session, bug_id)

    def its_jobs() -> ColumnElement[bool]:
        return col(Job.bug_id).in_(family.member_ids(session, bug_id))

    family.lock_with_jobs(session, its_jobs)
    ids = family.member_ids(session, find_unmerged(session, bug_id).id)
    if job_id := session.exec(select(Job.id).where(its_jobs(), Job.task != "recheck")).first():
        raise ConflictError(
            f"Bug {bug_id} still has jobs, such as {job_id}.", "Delete them first, or set its state to `invalid`."
        )
    session.exec(delete(Job).where(its_jobs()))
    session.exec(delete(Bug).where(col(Bug.id).in_(ids)))


def _describe(name: str, old: str | None, new: str | None) -> str:
    if name == "notes":
        return "edited the notes"
    if name == "state":
        return f"changed the state from {old} to {new}"
    label = _LABELS.get(name, name)
    return f"set the {label} to {new}" if new else f"cleared the {label}"
