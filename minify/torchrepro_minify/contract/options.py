"""What a user may ask of a job. A flag, a form field and a query parameter are the same option."""

import re
import shlex
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from torchrepro_minify.contract.errors import quoted

Symptom = Literal["auto", "crash", "accuracy", "hang", "memory", "recompile", "slow"]
Route = Literal["auto", "graph", "source", "torch"]
ReproAfter = Literal["dynamo", "aot"]
Device = Literal["auto", "cpu", "cuda"]

# Linux refuses to start a program with an argument or a variable of 128 KiB.
_LONGEST_ARGUMENT = 30_000
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


class JobOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    symptom: Symptom = "auto"
    route: Route = "auto"
    repro_after: ReproAfter | None = None
    repro_level: int | None = Field(default=None, ge=1, le=4)
    device: Device = "auto"
    runtime: str | None = Field(default=None, max_length=100)
    entry: str | None = Field(default=None, max_length=4000)
    args: str = Field(default="", max_length=_LONGEST_ARGUMENT)
    env: dict[str, str] = Field(default_factory=dict)
    budget: float = Field(default=1800, gt=0)
    patience: float = Field(default=240, gt=0)
    log: str = Field(default="", max_length=1_000_000)
    explain: bool = True
    title: str = Field(default="", max_length=200)
    note: str = Field(default="", max_length=20_000)

    @field_validator("runtime", "entry", "args", "log", "title", "note")
    @classmethod
    def _is_text(cls, value: str | None, info: ValidationInfo) -> str | None:
        if value and _NOT_TEXT.search(value):
            raise ValueError(f"The option {info.field_name} holds a NUL byte or other bytes that are not UTF-8 text.")
        return value

    @field_validator("args")
    @classmethod
    def _splits(cls, args: str) -> str:
        try:
            shlex.split(args)
        except ValueError:
            raise ValueError(f"The option args has an unbalanced quote or a last backslash: {quoted(args)}.") from None
        return args

    @field_validator("env")
    @classmethod
    def _are_variables(cls, env: dict[str, str]) -> dict[str, str]:
        for name, value in env.items():
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
                raise ValueError(f"In the option env, {quoted(name)} is not a variable's name.")
            if _NOT_TEXT.search(value) or "\n" in value:
                raise ValueError(f"In the option env, {quoted(name)} holds a NUL byte, a line break or no UTF-8 text.")
        if sum(len(name) + len(value) for name, value in env.items()) > _LONGEST_ARGUMENT:
            raise ValueError(f"The option env is longer than {_LONGEST_ARGUMENT:,} characters.")
        return env

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.route in ("graph", "source") and (self.repro_after or self.repro_level):
            named = "repro_after" if self.repro_after else "repro_level"
            raise ValueError(f"The option {named} picks the torch route, which contradicts route={self.route}.")
        return self
