"""A verdict, and all that is needed to reproduce it."""

from dataclasses import dataclass, field
from typing import Literal

from torchrepro_minify.contract.report import Channel, Report, Stage
from torchrepro_minify.diagnose.identity import Signature
from torchrepro_minify.runtime.run import Process, Record

Kind = Literal["crash", "accuracy", "state", "recompile", "hang", "slow", "memory"]
"""Which oracle recognises a failure. `state` is a wrong result that only whole runs show, being Dynamo's."""
Line = tuple[str, int]


@dataclass(frozen=True)
class Failure:
    """The identity that every later step must preserve."""

    kind: Kind
    stage: Stage | None = None
    signature: Signature | None = None
    channel: Channel | None = None
    backward: bool = False
    before_build: bool = False
    """The crash comes before any generated code is built, so probes need not build any."""
    stuck_in: tuple[str, ...] = ()
    guard: tuple[str, ...] = ()
    limit: float = 0
    """Recompiles allowed, seconds allowed, or the ratio to eager that counts as the fault."""
    one_thread: bool = False


@dataclass(frozen=True)
class Setup:
    """How the script compiles, as source text."""

    settings: tuple[str, ...] = ()
    arguments: tuple[tuple[str, str], ...] = ()
    definitions: str = ""
    """What the arguments need, such as a custom backend."""
    operators: str = ""
    """What registers the project's own operators."""

    @staticmethod
    def at(process: Process, call: int) -> "Setup":
        records = [record for record in process.all("setup") if record["call"] <= call]
        if not records:
            return Setup()
        last = records[-1]
        return Setup(tuple(last["settings"]), tuple(last["arguments"].items()), last["definitions"])

    @property
    def backend(self) -> str:
        return dict(self.arguments).get("backend", "inductor").strip("'\"")


@dataclass(frozen=True)
class Finding:
    report: Report
    failure: Failure | None = None
    call: int = 0
    setup: Setup = field(default_factory=Setup)
    graphs: list[Record] = field(default_factory=list)
    """Captured graphs that may show the failure, likeliest first."""
    rerun_at: tuple[int, int] | None = None
    """A later run of a graph whose inputs were not kept."""
    stack: list[Line] = field(default_factory=list)
    """The user's frames at the fault, outermost first."""
    calls: list[int] = field(default_factory=list)
    """The calls worth replaying: those that compiled, and the one that failed."""
    blamed: list[Line] = field(default_factory=list)
    differentiated: list[int] = field(default_factory=list)


def captures_of(process: Process, graph: int) -> list[Record]:
    return [record["program"] for record in process.all("capture") if record["graph"] == graph][-1:]


def calls_up_to(process: Process, call: int, most: int = 4) -> list[int]:
    compiling = sorted({record["call"] for record in process.all("frame") if record["call"] < call})
    return sorted({1, *compiling[-most:], call} - {0})
