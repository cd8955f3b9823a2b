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
    """The options of a job. Each title is its label on the upload form."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    symptom: Symptom = Field(default="auto", title="Symptom")
    """The fault to follow if there are several."""
    route: Route = Field(default="auto", title="Route")
    """Where the first candidate comes from: the graph, the source, or torch's own minifier."""
    repro_after: ReproAfter | None = Field(default=None, title="Repro after")
    """`TORCHDYNAMO_REPRO_AFTER`, for torch's own minifier. It picks the torch route."""
    repro_level: int | None = Field(default=None, title="Repro level", ge=1, le=4)
    """`TORCHDYNAMO_REPRO_LEVEL`, for torch's own minifier. It picks the torch route."""
    device: Device = Field(default="auto", title="Device")
    """On `cpu`, CUDA code is mapped to the CPU. `auto` takes a GPU for CUDA code, if there is one."""
    runtime: str | None = Field(default=None, title="Runtime", max_length=100)
    """The name of the torch environment to run in."""
    entry: str | None = Field(default=None, title="Entry", max_length=4000)
    """What to run in a project: a script, a module, or a command such as `pytest tests`."""
    args: str = Field(default="", title="Arguments", max_length=_LONGEST_ARGUMENT)
    """The script's arguments, quoted as in a shell."""
    env: dict[str, str] = Field(default_factory=dict, title="Variables")
    """Environment variables for the script. They are sent as `NAME=value`, one to a line."""
    budget: float = Field(default=1800, title="Budget", gt=0)
    """Seconds for the whole job."""
    patience: float = Field(default=240, title="Patience", gt=0)
    """Seconds after which one compilation or call is a hang."""
    log: str = Field(default="", title="What you saw", max_length=1_000_000)
    """A traceback, or the output of `collect_env`. A fault in it rules out the verdict `healthy`."""
    explain: bool = Field(default=True, title="Explain")
    """Go on to the cure, its cause and the ablation once the repro is verified."""
    title: str = Field(default="", title="Title", max_length=200)
    """A title for triage. The drafted issue does not get it."""
    note: str = Field(default="", title="Note", max_length=20_000)
    """Anything that whoever triages it should know."""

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
            raise ValueError(
                f"The option {named} picks the torch route, which contradicts the option `route={self.route}`."
            )
        return self
