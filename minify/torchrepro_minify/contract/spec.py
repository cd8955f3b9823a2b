"""One run of the engine: `python -m torchrepro_minify SPEC.json`.

The engine prints one `Event` per line of standard output and writes its artifacts, as flat regular files, to `out`.
SIGINT or SIGTERM makes it verify and publish the best candidate so far. It exits 0 once it has a verdict, and 2 when
the input is bad; the last event then has the kind `error`.

`python -m torchrepro_minify --standby PYTHON WORK` starts before its job, and warms a parent for a spec with that
`python` and `work`. It prints nothing, and reads the spec's path from standard input. The job and its clock start when
that is closed. If it is closed empty, the engine exits 0.
"""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from torchrepro_minify.contract.options import JobOptions

STANDBY = "--standby"


class UnpackLimits(BaseModel):
    model_config = ConfigDict(frozen=True)

    max_bytes: int = 500 * 2**20
    max_files: int = 5000


class Access(BaseModel):
    """What the user's code may do on their own machine, beside reading it."""

    model_config = ConfigDict(frozen=True)

    network: bool = False
    writable: tuple[Path, ...] = ()
    isolated: bool = True


class KnownBug(BaseModel):
    """What a service has on a fingerprint."""

    is_explained: bool = False
    kinds: list[str] = Field(default_factory=list, description="Of the workarounds that cured it in another script.")


class JobSpec(BaseModel):
    """What to do, on what, and where.

    | task | `input` | writes to `out` |
    | --- | --- | --- |
    | `minify` | a script, notebook, project or capture | `report.json`, `repro.py`, `issue.md`, `fix.patch`, logs |
    | `capture` | the same | `capture.zip` when there is a fault to pack, and `report.json` |
    | `recheck` | a folder with a job's `repro.py` and `report.json` | `recheck.json`, a `RuntimeResult` |

    A `minify` job that is cut short also writes `capture.zip`, for the next to `resume` from.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    task: Literal["minify", "capture", "recheck"] = "minify"
    input: Path
    out: Path
    work: Path = Field(description="An empty scratch folder.")
    python: Path = Field(description="The interpreter that has torch.")
    options: JobOptions = JobOptions()
    other_runtimes: dict[str, Path] = Field(default_factory=dict, description="Interpreters to try the repro on.")
    resume: Path | None = Field(default=None, description="A capture that an earlier job left, perhaps of this input.")
    project: Path | None = Field(default=None, description="For a capture: the folder that its cure is to patch.")
    known: Path | None = Field(default=None, description="An empty file, to get a `KnownBug` once it publishes.")
    access: Access | None = Field(default=None, description="Set where it runs on the user's machine, in no sandbox.")
    leftovers: Path | None = Field(default=None, description="A folder to remove if the job is killed.")
    unpack_limits: UnpackLimits = UnpackLimits()
    memory_limit: int | None = Field(default=None, description="Resident bytes at which a script is stopped.")
