"""The JSON that the API answers with."""

from collections.abc import Sequence
from datetime import datetime
from typing import Generic, TypeVar

from pydantic import BaseModel, Field
from sqlmodel import Session

from torchrepro_minify.contract.events import Step
from torchrepro_minify.contract.options import JobOptions
from torchrepro_minify.contract.report import Report
from torchrepro_server.api.errors import Problem
from torchrepro_server.settings import Device
from torchrepro_server.store import jobs, workers
from torchrepro_server.store.tables import Job, Status, Task

Item = TypeVar("Item")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = None


class Progress(BaseModel):
    step: Step
    seconds: float
    probes: int
    ops: int | None
    lines: int | None


class JobView(BaseModel):
    id: str
    task: Task
    status: Status
    title: str
    filename: str
    submitter: str
    options: JobOptions
    device: Device
    runtime: str | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    attempt: int = Field(description="How often a worker has taken it.")
    retry_of: str | None = Field(description="The job that it repeats.")
    reused_from: str | None = Field(description="Set when nothing was run: the earlier job whose result this is.")
    queue_position: int | None = Field(default=None, description="1 for the next job. Null in lists.")
    waiting_reason: str | None = Field(default=None, description="Set while no live worker can take the job.")
    progress: Progress | None
    has_repro: bool
    report: Report | None
    bug_id: int | None
    error: Problem | None


class ArtifactView(BaseModel):
    name: str
    size: int
    sha256: str


class RuntimeView(workers.Offer):
    slots: int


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
