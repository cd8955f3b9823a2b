"""The JSON of bugs."""

import re
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator
from sqlmodel import Session

from torchrepro_minify.contract.report import Blame, Report, Result, Stage, Verdict
from torchrepro_server.api.errors import Problem
from torchrepro_server.settings import Device, RuntimeName
from torchrepro_server.store.bugs import family, fixes, history, results
from torchrepro_server.store.bugs.tables import Action, Bug, State


class _FromRow(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class BugView(_FromRow):
    id: int
    version: int = Field(description="Grows when its title, state, assignee, link, notes or `fixed_in` changes.")
    title: str
    summary: str
    verdict: Verdict
    stage: Stage | None
    blame: Blame | None
    device: Device
    fingerprint: str
    state: State
    assignee: str | None
    upstream_url: str | None
    notes: str
    fixed_in: str | None = Field(description="The first torch that has the fix, from rechecks or from a person.")
    fixed_in_by: str | None = Field(description="Who typed `fixed_in`. No recheck then changes it.")
    count: int = Field(description="Jobs that hit it, those since deleted too.")
    first_seen: datetime
    last_seen: datetime
    merged_into: int | None
    best_job_id: str | None = Field(description="The job that the repro came from, while that job is kept.")


class BugResultView(_FromRow):
    runtime: str
    torch: str
    result: Result
    detail: str
    job_id: str
    checked_at: datetime
    failures: int
    passes: int


class BugEventView(_FromRow):
    at: datetime
    actor: str
    action: Action
    text: str
    previous: str | None = Field(description="The notes that this edit replaced.")


class BugDetail(BugView):
    has_repro: bool
    report: Report = Field(description="That of its best repro.")
    runtimes: list[BugResultView]
    passes_needed: int = Field(description="How many passes on one runtime show a fix. More than 1 for a flaky bug.")
    merged: list[BugView] = Field(description="The bugs that were merged into it.")
    history: list[BugEventView] = Field(description="The latest 200 lines, the newest first.")


class EditConflict(BugDetail, Problem):
    """The bug as it is now."""

    conflicts: list[str] = Field(description="The fields that someone else has changed.")


class MergeRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    into: int = Field(description='The bug that will stand for both. `"#6"` means 6.')

    @field_validator("into", mode="before")
    @classmethod
    def _as_it_is_shown(cls, value: Any) -> Any:
        number = re.fullmatch(r"\s*#\s*([0-9]+)\s*", value) if isinstance(value, str) else None
        return number[1] if number else value


class RecheckRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    runtime: RuntimeName | None = Field(default=None, description="Without it, every live runtime.")
    runs: int = Field(default=1, ge=1, le=fixes.MOST_PASSES, description="Jobs for each runtime.")


def view_bug(session: Session, bug: Bug) -> BugDetail:
    return BugDetail(
        **BugView.model_validate(bug).model_dump(),
        has_repro=bug.repro_id is not None,
        report=bug.parsed_report(),
        runtimes=[BugResultView.model_validate(row) for row in results.by_runtime(session, bug)],
        passes_needed=fixes.passes_needed(bug, family.results(session, bug)),
        merged=[BugView.model_validate(row) for row in family.merged_into(session, bug)],
        history=[BugEventView.model_validate(row) for row in history.latest(session, bug)],
    )
