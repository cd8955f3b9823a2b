"""Everything that an operator can set, as `TORCHREPRO_*` variables."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    SecretStr,
    StringConstraints,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from torchrepro_minify.contract.spec import UnpackLimits

MIB = 2**20
GIB = 2**30

Device = Literal["cpu", "cuda"]
RUNTIME_NAME = r"^[A-Za-z0-9][A-Za-z0-9._+-]{0,63}$"
RuntimeName = Annotated[str, StringConstraints(pattern=RUNTIME_NAME)]
Bytes = Annotated[ByteSize, Field(gt=0)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Count = Annotated[int, Field(gt=0)]


def _split(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _scheme(*schemes: str) -> AfterValidator:
    def check(url: str) -> str:
        if not url.startswith(tuple(f"{scheme}://" for scheme in schemes)):
            raise ValueError(f"it must be a URL that starts with {schemes[0]}://")
        return url

    return AfterValidator(check)


def _default_data_dir() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "torchrepro"


class RuntimeSettings(BaseModel):
    """A torch environment that a worker offers, and what else its jobs may see."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    python: Path
    mounts: list[Path] = []
    env: dict[str, str] = {}


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="TORCHREPRO_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    data_dir: Path = Field(default_factory=_default_data_dir)
    database_url: Annotated[str, _scheme("postgresql", "postgres", "postgresql+psycopg", "sqlite")] | None = Field(
        default=None, repr=False
    )
    broker_url: Annotated[str, _scheme("redis", "rediss")] | None = Field(default=None, repr=False)
    token: SecretStr | None = None
    public_url: str | None = Field(default=None, description="Where users reach the service, for links.")
    webhook_url: SecretStr | None = None
    reuse: bool = Field(default=True, description="Answer an identical upload with a finished job's result.")
    catch_up: bool = Field(default=True, description="Recheck open bugs on a runtime that they have not run on.")
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"

    max_upload: Bytes = ByteSize(100 * MIB)
    max_unpacked: Bytes = ByteSize(500 * MIB)
    max_files: Count = 5000
    check_memory: Bytes = ByteSize(2 * GIB)
    check_seconds: Seconds = 60
    default_budget: Seconds = 1800
    max_budget: Seconds = 14_400
    max_overrun: Seconds = 120
    default_patience: Seconds = 240
    max_logs: Bytes = ByteSize(10 * MIB)
    max_artifacts: Bytes = ByteSize(200 * MIB)
    max_events: Count = 5000
    max_queued: Count = 1000
    max_queued_per_token: Count = 100
    lease: Seconds = 60
    max_attempts: Count = 3
    retention_days: Annotated[float, Field(gt=0, le=36_500)] = 90

    queues: Annotated[list[Device], NoDecode, BeforeValidator(_split), Field(min_length=1)] = ["cpu"]
    slots: Count = 1
    gpus: Annotated[list[int] | None, NoDecode, BeforeValidator(_split)] = None
    runtimes: dict[RuntimeName, RuntimeSettings] = {}
    shutdown_grace: Annotated[float, Field(ge=0)] = 20
    health_file: Path | None = Field(default=None, description="Touched whenever the worker has announced itself.")
    prebuild: bool = Field(default=True, description="Build each runtime's precompiled header once, for all jobs.")
    spare: bool = Field(default=True, description="Keep a warm engine waiting in each idle slot, for its next job.")
    sandbox: bool = True
    sandbox_memory: Bytes = ByteSize(16 * GIB)
    sandbox_tasks: Count = 1024
    sandbox_scratch: Bytes = ByteSize(8 * GIB)
    engine_script: Path | None = Field(default=None, description="Run in place of the engine, to test the service.")

    @property
    def database(self) -> str:
        return self.database_url or f"sqlite:///{self.data_dir.absolute() / 'torchrepro.db'}"

    @property
    def broker_file(self) -> Path:
        return self.data_dir.absolute() / "broker.db"

    @property
    def broker(self) -> str:
        return self.broker_url or f"sqla+sqlite:///{self.broker_file}"

    @property
    def private_paths(self) -> list[Path]:
        """The service's own files on this machine."""
        files = [url.partition("sqlite:///")[2].partition("?")[0] for url in (self.database, self.broker)]
        return [self.data_dir, *(Path(file + end) for file in files if file for end in ("", "-wal", "-shm"))]

    @property
    def usual_budget(self) -> float:
        """That of a job that names none."""
        return min(self.default_budget, self.max_budget)

    @property
    def unpack_limits(self) -> UnpackLimits:
        return UnpackLimits(max_bytes=self.max_unpacked, max_files=self.max_files)


def describe_bytes(size: int) -> str:
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (1024, "KiB")):
        if size >= unit:
            return f"{round(size / unit, 1 if size < 10 * unit else 0):g} {name}"
    return f"{size} bytes"
