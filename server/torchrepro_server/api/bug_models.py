"""The JSON of bugs."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field
from sqlmodel import Session

from torchrepro_minify.contract.report import Blame, Report, Result, Stage, Verdict
from torchrepro_server.settings import Device, RuntimeName
from torchrepro_server.store.bugs import family, history, results
from torchrepro_server.store.bugs.tables import Action, Bug, State


class _FromRow(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class BugView(_FromRow):
    id: int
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


class BugEventView(_FromRow):
    at: datetime
    actor: str
    action: Action
    text: str


class BugDetail(BugView):
    has_repro: bool
    report: Report = Field(description="That of its best repro.")
    runtimes: list[BugResultView]
    merged: list[BugView] = Field(description="The bugs that were merged into it.")
    history: list[BugEventView] = Field(description="The newest first.")


class MergeRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    into: int = Field(description="The bug that will stand for both.")


class RecheckRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    runtime: RuntimeName | None = Field(default=None, description="Without it, every live runtime.")


def view_bug(session: Session, bug: Bug) -> BugDetail:
    return BugDetail(
        **BugView.model_validate(bug).model_dump(),
        has_repro=bug.repro_id is not None,
        report=bug.parsed_report(),
        runtimes=[BugResultView.model_validate(row) for row in results.by_runtime(session, bug)],
        merged=[BugView.model_validate(row) for row in family.merged_into(session, bug)],
        history=[BugEventView.model_validate(row) for row in history.latest(session, bug)],
    )
