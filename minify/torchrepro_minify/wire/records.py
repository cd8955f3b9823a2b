"""The lines of a journal. A *call* is an outermost call of a compiled function, counted from 1."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from .differences import Difference, Site
from .graphs import StoredGraph, StoredValue


class Frame(NamedTuple):
    file: str
    line: int
    name: str = ""
    text: str = ""


Stack = list[Frame]
"""Outermost first."""


@dataclass(frozen=True)
class ErrorInfo:
    """An exception, by its root cause."""

    type: str
    bases: list[str]
    """Every class of the root and of what wraps it, as `module.name`."""
    message: str
    frames: Stack
    outer_frames: Stack
    """Of the exception as the script saw it."""
    user_stack: Stack
    """What Dynamo was tracing."""
    blamed: Stack
    """The lines behind the graph nodes that the compiler was working on."""
    text: str

    def __str__(self) -> str:
        return f"{self.type}: {self.message}"


@dataclass(frozen=True)
class Record:
    time: float = field(default=0, kw_only=True)


# What the script does.


@dataclass(frozen=True)
class Started(Record):
    """This process makes its first call. Its name is the same in every run of the script."""

    name: str


@dataclass(frozen=True)
class Requested(Record):
    disabled: bool
    caller: Stack


@dataclass(frozen=True)
class FirstCall(Record):
    name: str
    transformed: bool
    off: bool
    caller: Stack
    rounds: int | None = None
    """How often the script's loops around it go round, where they tell."""


@dataclass(frozen=True)
class Entered(Record):
    """From this call on, the function is one that this `Requested` record asked for, and pytest is in this test."""

    call: int
    request: int | None
    test: str


@dataclass(frozen=True)
class Outlined(Record):
    """Something that the script's compiled calls have now done for the first time."""

    deed: str


@dataclass(frozen=True)
class FailedTest(Record):
    test: str


@dataclass(frozen=True)
class Paused(Record):
    """In one warm call: the seconds from the end of each graph to the start of the next, or to the call's end."""

    seconds: dict[int, float]


@dataclass(frozen=True)
class Timed(Record):
    """A call of the function `name` has returned, or the backward pass that follows it."""

    call: int
    name: str
    is_backward: bool
    seconds: float
    warming: bool


@dataclass(frozen=True)
class Grew(Record):
    peak: int
    growth: int
    graph: int
    call: int


@dataclass(frozen=True)
class Digest(Record):
    """Summaries of values, each under an expression that names it at `site`. A tensor's summary is a list."""

    call: int
    event: str
    site: Site
    before: dict[str, Any]
    changed: dict[str, Any]


@dataclass(frozen=True)
class Printed(Record):
    call: int
    site: Site
    text: str


@dataclass(frozen=True)
class Raised(Record):
    """A call or a backward pass raised, whether or not the script then caught it."""

    error: ErrorInfo
    caller: Stack
    phase: str
    graph: int
    run: int
    call: int
    built: bool


@dataclass(frozen=True)
class WorkedInEager(Record):
    """In the shadow run: the call that has just raised was made again without the compiler."""

    call: int


@dataclass(frozen=True)
class Introspected(Record):
    """After this call, the script's own code read the time, its memory, strides or the compiler's state."""

    call: int


@dataclass(frozen=True)
class Fatal(Record):
    error: ErrorInfo


@dataclass(frozen=True)
class Exited(Record):
    """By `sys.exit`."""

    stack: Stack


@dataclass(frozen=True)
class Sampled(Record):
    stack: Stack


@dataclass(frozen=True)
class Noted(Record):
    subject: str


@dataclass(frozen=True)
class Imported(Record):
    modules: list[str]


@dataclass(frozen=True)
class ReadOutside(Record):
    """A file that is neither in the script's folder nor part of the installation."""

    path: str


# What the compiler does.


@dataclass(frozen=True)
class Configured(Record):
    call: int
    settings: list[str]
    arguments: dict[str, str]
    definitions: str
    frontend: str = "compile"


@dataclass(frozen=True)
class BrokenPromise(Record):
    """An exported program is given inputs that its example and `dynamic_shapes` ruled out."""

    call: int
    how: str


@dataclass(frozen=True)
class Compilation(Record):
    function: str
    file: str
    line: int
    code: int
    call: int
    seconds: float = 0
    guards: list[str] = field(default_factory=list)
    hit_limit: bool = False
    gave_up: str | None = None
    stack: Stack = field(default_factory=list)
    callers: Stack = field(default_factory=list)
    """Of one that a guard has caused."""


@dataclass(frozen=True)
class Traced(Record):
    graph: int
    call: int
    ops: int
    broke: tuple[str, Stack] | None
    asks_whether_compiling: bool
    functions: list[Frame] = field(default_factory=list)
    """Those outside torch that Dynamo went through, each by its first line."""


@dataclass(frozen=True)
class Restarted(Record):
    graph: int


@dataclass(frozen=True)
class Kept(Record):
    graph: int
    program: StoredGraph


@dataclass(frozen=True)
class GraphRan(Record):
    graph: int
    seconds: float


@dataclass(frozen=True)
class Differentiated(Record):
    graph: int


# What the shadow run finds.


@dataclass(frozen=True)
class Compared(Record):
    call: int
    error: float
    noise: float
    excuses: list[str]


@dataclass(frozen=True)
class Mismatched(Record):
    differences: list[Difference]
    program: StoredGraph | None
    differentiated: list[int]


@dataclass(frozen=True)
class Foreseen(Record):
    """A mismatch that a graph shows once its constant parameters have moved. The run goes on."""

    differences: list[Difference]
    program: StoredGraph
    differentiated: list[int]


@dataclass(frozen=True)
class Doubted(Record):
    """The first run of a graph in which the noise was so large that it could hide a fault."""

    graph: int
    call: int
    program: StoredGraph
    differentiated: list[int]


@dataclass(frozen=True)
class NotCompared(Record):
    graph: int
    why: str


# The answers of tasks.


@dataclass(frozen=True)
class Raced(Record):
    call: int
    eager: float
    compiled: float
    one_thread: bool


@dataclass(frozen=True)
class Variables(Record):
    """For each call of a graph candidate, what its variables held, up to the error if eager `raised` one."""

    calls: list[dict[str, StoredValue]]
    raised: bool


@dataclass(frozen=True)
class Expressions(Record):
    """The first value of each expression of a source candidate that ran, as source text if it has any."""

    values: dict[int, str | None]
    counts: dict[int, int]
    later: dict[int, list[str | None]] = field(default_factory=dict)
    """Its next few values."""


@dataclass(frozen=True)
class LiftedCall:
    setup: list[str]
    arguments: list[str]
    contexts: list[str]


@dataclass(frozen=True)
class Lift:
    function: str
    calls: list[LiftedCall]
    borrowed: dict[str, str] = field(default_factory=dict)
    """The code in it that is a library's, by the library's name."""


@dataclass(frozen=True)
class Lifted(Record):
    """By the place that each is lifted from: what ran there, and then its copies, the plainest first."""

    coverage: dict[str, dict[str, list[Any]]]
    lifts: dict[str, list[Lift]]


@dataclass(frozen=True)
class Inlined(Record):
    """A candidate with copies of what it used of libraries, in place of their imports."""

    text: str
    borrowed: dict[str, str]


@dataclass(frozen=True)
class Installed(Record):
    """For each module that is there, its requirement for pip, and its licence where it names one."""

    requirements: dict[str, str]
    licences: dict[str, str]


@dataclass(frozen=True)
class Versions(Record):
    text: str


@dataclass(frozen=True)
class Drafted(Record):
    """What `draft_export` reports. Each obstacle is a line, with its kind as the name."""

    text: str
    obstacles: list[Frame]


PartKind = Literal["lowering", "eager kernel", "pass", "decomposition", "python kernel", "instruction", "emitter"]
"""An `eager kernel` is called by the generated code, an `instruction` is one step of a generated kernel, and an
`emitter` a function that asks for one."""


@dataclass(frozen=True)
class Used(Record):
    """A part of the compiler, with the function in torch that it is. The lower its `rank`, the likelier a culprit."""

    part: PartKind
    name: str
    code: Frame | None
    rank: int = 0
    backward: str = ""
    """The op that reads what this one saves for the backward pass."""
    helpers: tuple[str, ...] = ()
    """The functions that a lowering may call, the nearest first."""


@dataclass(frozen=True)
class Bisected(Record):
    backend: str
    subsystem: str | None
    application: str | None
