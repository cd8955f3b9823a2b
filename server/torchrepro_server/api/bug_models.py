"""The JSON of bugs."""

import re
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator
from sqlmodel import Session

from torchrepro_minify.contract.report import Blame, Report, Result, Stage, Verdict
from torchrepro_server.api.errors import Problem
from torchrepro_server.settings import Device, RuntimeName
from torchrepro_server.store.bug_tables import Action, Bug, State
from torchrepro_server.store.bugs import family, fixes, history


class _FromRow(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class BugView(_FromRow):
    id: int = Field(description="The bug's number.")
    version: int = Field(description="Grows when its title, state, assignee, link, notes or `fixed_in` changes.")
    title: str = Field(description="That of its draft, until someone sets another.")
    summary: str = Field(description="That of its report.")
    verdict: Verdict = Field(description="The kind of fault.")
    stage: Stage | None = Field(description="The earliest stage of `torch.compile`, or step of export, that shows it.")
    blame: Blame | None = Field(description="Whose fault it is.")
    device: Device = Field(description="Where it was found.")
    fingerprint: str = Field(description="A job whose report has this one joins the bug.")
    state: State = Field(description="Where it stands in triage.")
    assignee: str | None = Field(description="Who works on it.")
    upstream_url: str | None = Field(description="The link to its issue.")
    notes: str = Field(description="The team's notes.")
    fixed_in: str | None = Field(description="The first torch that has the fix, from rechecks or from a person.")
    fixed_in_by: str | None = Field(description="Who typed `fixed_in`. No recheck then changes it.")
    fix_holds: bool = Field(
        description="It has a `fixed_in`, has not regressed, and has not failed from that torch on."
    )
    stays_fixed: str | None = Field(description="Why it is still `fixed` although it has failed.")
    count: int = Field(description="Jobs that hit it, those since deleted too.")
    first_seen: datetime = Field(description="When a job first hit it.")
    last_seen: datetime = Field(description="When a job last hit it.")
    merged_into: int | None = Field(description="The bug that stands for it, if it is a duplicate.")
    best_job_id: str | None = Field(description="The job that the repro came from, while that job is kept.")


class BugResultView(_FromRow):
    bug_id: int = Field(description="The bug whose repro ran.")
    runtime: str = Field(description="The runtime's name.")
    torch: str = Field(description="Its version of torch.")
    result: Result = Field(
        description="`fails` is the same failure, `differs` another, and `unknown` a run that did not get to its end."
    )
    detail: str = Field(description="What happened, if it differs or is unknown.")
    job_id: str = Field(description="The job that gave the result. It may have been deleted since.")
    checked_at: datetime = Field(description="When that job gave it.")
    failures: int = Field(description="How often it has failed there.")
    passes: int = Field(description="How often it has passed there.")


class BugEventView(_FromRow):
    at: datetime = Field(description="When it happened.")
    actor: str = Field(description="Who did it.")
    action: Action = Field(description="The kind of event.")
    text: str = Field(description="What happened, in words.")
    previous: str | None = Field(description="The value that this edit replaced.")


class BugDetail(BugView):
    has_repro: bool = Field(description="One of its jobs has given a repro.")
    report: Report = Field(description="That of its best repro.")
    runtimes: list[BugResultView] = Field(description="What its own repro last did on each runtime.")
    merged_runtimes: list[BugResultView] = Field(description="The same for the repros of the bugs merged into it.")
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
    own, *others = (family.results(session, member) for member in family.members(session, bug))
    return BugDetail(
        **BugView.model_validate(bug).model_dump(),
        has_repro=bug.repro_id is not None,
        report=bug.parsed_report(),
        runtimes=[BugResultView.model_validate(row) for row in own],
        merged_runtimes=[BugResultView.model_validate(row) for rows in others for row in rows],
        passes_needed=fixes.passes_needed(bug, own),
        merged=[BugView.model_validate(row) for row in family.merged_into(session, bug)],
        history=[BugEventView.model_validate(row) for row in history.latest(session, bug)],
    )
