"""Progress, as the engine reports it."""

from typing import Literal

from pydantic import ConfigDict

from torchrepro_minify.contract.newer import OpenEnded
from torchrepro_minify.contract.report import Verdict

Step = Literal["intake", "observe", "diagnose", "capture", "reduce", "verify", "explain", "report"]


class Event(OpenEnded):
    """Every event carries the current step and counters.

    | kind | means | `text` |
    | --- | --- | --- |
    | `step` | a step begins | |
    | `progress` | the counters moved | where the script is, while it runs |
    | `log` | something worth a line. One has the `verdict`, as soon as that is known | the line |
    | `best` | a smaller candidate fails the same way; it is not verified | its source |
    | `published` | the artifacts are whole and may be read; `explain` may publish again | |
    | `error` | the input is bad, and the engine stops | the cause and the mend |
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    kind: Literal["step", "progress", "log", "best", "published", "error"]
    step: Step
    seconds: float
    probes: int = 0
    ops: int | None = None
    lines: int | None = None
    text: str = ""
    verdict: Verdict | None = None
