"""The tables of jobs and what they need. A change here needs a migration."""

import secrets
from datetime import UTC, datetime
from typing import Any, Literal

from sqlalchemy import JSON, BigInteger, Index, Integer, LargeBinary, UniqueConstraint
from sqlmodel import Field, SQLModel

from torchrepro_minify.contract.options import JobOptions
from torchrepro_minify.contract.report import Report
from torchrepro_server.settings import Device
from torchrepro_server.store.columns import SafeText

# SQLite alters a table by copying it, which works only when every constraint has a name.
SQLModel.metadata.naming_convention = {
    "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    "fk": "fk_%(table_name)s_%(column_0_name)s",
    "pk": "pk_%(table_name)s",
}

Status = Literal["queued", "running", "done", "failed", "cancelled"]
Task = Literal["minify", "recheck"]
ENDED: frozenset[Status] = frozenset({"done", "failed", "cancelled"})


def utc_now() -> datetime:
    return datetime.now(UTC)


class Token(SQLModel, table=True):
    id: int = Field(default=None, primary_key=True)
    name: str = Field(sa_type=SafeText)
    digest: str = Field(sa_type=SafeText, unique=True)
    created_at: datetime = Field(default_factory=utc_now)
    revoked_at: datetime | None = None
    submit_only: bool = Field(default=False, description="It uploads, and reaches only the jobs that it made.")


class Blob(SQLModel, table=True):
    """Stored bytes. Without a digest, they are still being written or already being removed."""

    __table_args__ = ({"sqlite_autoincrement": True},)

    id: int = Field(default=None, primary_key=True)
    digest: str | None = Field(default=None, sa_type=SafeText, unique=True)
    size: int = Field(sa_type=BigInteger)
    touched_at: datetime


class Chunk(SQLModel, table=True):
    blob_id: int = Field(foreign_key="blob.id", primary_key=True)
    position: int = Field(sa_type=Integer, primary_key=True)
    data: bytes = Field(sa_type=LargeBinary)


class Job(SQLModel, table=True):
    __table_args__ = (
        Index(None, "created_at", "id"),
        Index(None, "status", "created_at", "id"),
        Index(None, "verdict", "created_at", "id"),
        Index(None, "bug_id", "created_at", "id"),
        UniqueConstraint("token_id", "idempotency_key"),
    )

    id: str = Field(default_factory=lambda: secrets.token_hex(8), sa_type=SafeText, primary_key=True)
    task: Task = Field(default="minify", sa_type=SafeText)
    status: Status = Field(default="queued", sa_type=SafeText)
    token_id: int | None = Field(default=None, foreign_key="token.id")
    submitter: str = Field(default="", sa_type=SafeText)
    idempotency_key: str | None = Field(default=None, sa_type=SafeText)
    retry_of: str | None = Field(default=None, sa_type=SafeText)
    reused_from: str | None = Field(default=None, sa_type=SafeText, index=True, description="It ran in place of this.")
    part_of: str | None = Field(default=None, sa_type=SafeText, index=True, description="It found this further fault.")
    reuse_key: str | None = Field(default=None, sa_type=SafeText, index=True, description="What it can answer for.")
    may_reuse: bool = Field(default=False, description="An earlier job's result may answer for it.")
    surroundings: str | None = Field(
        default=None, sa_type=SafeText, description="A digest of all that it could see as it ran. Null if unknown."
    )
    bug_id: int | None = None

    filename: str = Field(sa_type=SafeText)
    title: str = Field(default="", sa_type=SafeText)
    upload_id: int = Field(foreign_key="blob.id", index=True)
    options: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)
    device: Device = Field(default="cpu", sa_type=SafeText)
    runtime: str | None = Field(default=None, sa_type=SafeText, description="Once claimed, the one that it runs on.")

    created_at: datetime = Field(default_factory=utc_now)
    sent_at: datetime | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None

    attempt: int = Field(default=0, description="Only grows. Every write of a worker names it.")
    lost_attempts: int = 0
    worker: str | None = Field(default=None, sa_type=SafeText)
    lease_until: datetime | None = None
    stop_requested: bool = False

    event_count: int = 0
    progress: dict[str, Any] | None = Field(default=None, sa_type=JSON)
    best: str | None = Field(default=None, sa_type=SafeText, description="The latest candidate, not verified.")
    report: dict[str, Any] | None = Field(default=None, sa_type=JSON)
    verdict: str | None = Field(default=None, sa_type=SafeText)
    has_repro: bool = False
    error: dict[str, str] | None = Field(default=None, sa_type=JSON)

    def parsed_options(self) -> JobOptions:
        return JobOptions.model_validate(self.options)

    def parsed_report(self) -> Report | None:
        return Report.model_validate(self.report) if self.report else None


class Artifact(SQLModel, table=True):
    job_id: str = Field(sa_type=SafeText, foreign_key="job.id", ondelete="CASCADE", primary_key=True)
    name: str = Field(sa_type=SafeText, primary_key=True)
    blob_id: int = Field(foreign_key="blob.id", index=True)
    size: int = Field(sa_type=BigInteger)
    sha256: str = Field(sa_type=SafeText)


class JobEvent(SQLModel, table=True):
    __tablename__ = "job_event"

    job_id: str = Field(sa_type=SafeText, foreign_key="job.id", ondelete="CASCADE", primary_key=True)
    number: int = Field(sa_type=Integer, primary_key=True)
    attempt: int
    data: dict[str, Any] = Field(sa_type=JSON)


class Worker(SQLModel, table=True):
    """One slot of a worker, as it last announced itself."""

    name: str = Field(sa_type=SafeText, primary_key=True)
    offers: list[dict[str, Any]] = Field(sa_type=JSON)
    live_until: datetime
