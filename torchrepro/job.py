"""A job on a service, as it stood when it was fetched."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict

from torchrepro_minify.contract.newer import OpenEnded
from torchrepro_minify.contract.report import Report

Status = Literal["queued", "running", "done", "failed", "cancelled"]


class Problem(BaseModel):
    model_config = ConfigDict(frozen=True)

    cause: str
    mend: str


class Job(OpenEnded):
    """`failed` means that the service failed, and `error` says how. A job that reached any verdict is `done`."""

    model_config = ConfigDict(frozen=True)

    id: str
    status: Status
    title: str = ""
    filename: str = ""
    submitter: str = ""
    created_at: datetime
    finished_at: datetime | None = None
    queue_position: int | None = None
    waiting_reason: str | None = None
    """Set while no live worker can take the job."""
    has_repro: bool = False
    report: Report | None = None
    bug_id: int | None = None
    reused_from: str | None = None
    part_of: str | None = None
    """Set when nothing was run: the earlier job, with the same upload and options, whose result this is."""
    error: Problem | None = None

    @property
    def ended(self) -> bool:
        return self.status not in ("queued", "running")
