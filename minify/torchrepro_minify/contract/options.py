"""What a user may ask of a job. A flag, a form field and a query parameter are the same option."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Symptom = Literal["auto", "crash", "accuracy", "hang", "memory", "recompile", "slow"]
Route = Literal["auto", "graph", "source", "torch"]
ReproAfter = Literal["dynamo", "aot"]
Device = Literal["auto", "cpu", "cuda"]


class JobOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    symptom: Symptom = "auto"
    route: Route = "auto"
    repro_after: ReproAfter | None = None
    repro_level: int | None = Field(default=None, ge=1, le=4)
    device: Device = "auto"
    runtime: str | None = None
    entry: str | None = None
    args: str = ""
    env: dict[str, str] = Field(default_factory=dict)
    budget: float = Field(default=1800, gt=0)
    patience: float = Field(default=240, gt=0)
    log: str = ""
    explain: bool = True
    title: str = ""
    note: str = ""
