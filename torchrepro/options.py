"""The job options as keyword arguments."""

import shlex
from collections.abc import Mapping, Sequence
from typing import TypedDict

from torchrepro_minify.contract.options import Device, JobOptions, ReproAfter, Route, Symptom
from torchrepro_minify.intake import options_from_values


class Options(TypedDict, total=False):
    """The same options as the command line's flags and the API's fields. None leaves the default."""

    symptom: Symptom | None
    route: Route | None
    repro_after: ReproAfter | None
    repro_level: int | None
    device: Device | None
    runtime: str | None
    entry: str | None
    args: str | Sequence[str] | None
    env: Mapping[str, str] | None
    budget: float | None
    patience: float | None
    log: str | None
    explain: bool | None
    title: str | None
    note: str | None


def job_options(options: Options) -> JobOptions:
    values = {name: value for name, value in options.items() if value is not None}
    if isinstance(args := values.get("args"), list | tuple):
        values["args"] = shlex.join(map(str, args))
    return options_from_values(values)
