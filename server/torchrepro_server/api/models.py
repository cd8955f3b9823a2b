"""The JSON that the API answers with."""

from collections.abc import Sequence
from datetime import datetime
from typing import Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field, field_validator
from sqlmodel import Session

from torchrepro_minify.contract.events import Step
from torchrepro_minify.contract.options import JobOptions
from torchrepro_minify.contract.report import Report
from torchrepro_server.api.errors import Problem
from torchrepro_server.settings import Device
from torchrepro_server.store import jobs, workers
from torchrepro_server.store.tables import Job, Status, Task

Item = TypeVar("Item")
HIDDEN = "(hidden)"


class Page(BaseModel, Generic[Item]):
    items: list[Item] = Field(description="One page of the list.")
    next: str | None = Field(default=None, description="Pass it as `cursor` for the next page. Null on the last.")


class Progress(BaseModel):
    step: Step = Field(description="The step that the job is in.")
    seconds: float = Field(description="The time that it has run.")
    probes: int = Field(description="The compiled runs of candidates so far.")
    ops: int | None = Field(description="The operators of the best candidate.")
    lines: int | None = Field(description="Its lines of code.")


class JobView(BaseModel):
    id: str = Field(description="The job's id.")
    task: Task = Field(description="`minify` for an upload, and `recheck` for a run of a bug's repro.")
    status: Status = Field(
        description="`done` means that it has a verdict, and `failed` that the service could give none."
    )
    title: str = Field(description="The title that it was given.")
    filename: str = Field(description="The upload's name.")
    submitter: str = Field(description="The name of the token that sent it.")
    options: JobOptions = Field(description=f"What was asked for. Each value in `env` is given as `{HIDDEN}`.")
    device: Device = Field(description="The kind of worker that it is for.")
    runtime: str | None = Field(description="The runtime that it runs on. Null while that is left to the worker.")
    created_at: datetime = Field(description="When it was accepted.")
    started_at: datetime | None = Field(description="When a worker took it.")
    finished_at: datetime | None = Field(description="When it ended.")
    attempt: int = Field(description="How often a worker has taken it.")
    retry_of: str | None = Field(description="The job that it repeats.")
    reused_from: str | None = Field(description="Set when nothing was run: the earlier job whose result this is.")
    part_of: str | None = Field(description="Set on a further fault of a script: the job that found it, and its patch.")
    queue_position: int | None = Field(default=None, description="1 for the next job. Null in lists.")
    waiting_reason: str | None = Field(default=None, description="Set while no live worker can take the job.")
    progress: Progress | None = Field(description="Its latest step and counters.")
    has_repro: bool = Field(description="`repro.py` is published.")
    report: Report | None = Field(description="The verdict and its evidence, from the moment that they are published.")
    bug_id: int | None = Field(description="The bug that it hit or rechecks.")
    error: Problem | None = Field(description="Why it `failed`.")

    @field_validator("options")
    @classmethod
    def _names_alone(cls, options: JobOptions) -> JobOptions:
        return options.model_copy(update={"env": dict.fromkeys(options.env, HIDDEN)})


class RetryRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    budget: float | None = Field(default=None, gt=0, description="Seconds for the new job. Without it, the same.")


class ArtifactView(BaseModel):
    name: str = Field(description="The file's name.")
    size: int = Field(description="Its bytes.")
    sha256: str = Field(description="Its digest, in hexadecimal.")


class RuntimeView(workers.Offer):
    slots: int = Field(description="How many jobs can run on it at once.")


def view_jobs(session: Session, rows: Sequence[Job]) -> list[JobView]:
    views = [JobView.model_validate(job, from_attributes=True) for job in rows]
    if queued := [view for view in views if view.status == "queued"]:
        fleet = workers.fleet(session)
        for view in queued:
            view.waiting_reason = fleet.why_waiting(view.device, view.runtime)
    return views


def view_job(session: Session, job: Job) -> JobView:
    [view] = view_jobs(session, [job])
    if job.status == "queued":
        view.queue_position = jobs.queue_position(session, job)
    return view
