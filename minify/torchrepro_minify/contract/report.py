"""`report.json`. Within a format, fields and values are only added. Every earlier format is read."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, model_validator

from torchrepro_minify.contract.newer import OpenEnded

Verdict = Literal[
    "crash",
    "hang",
    "memory",
    "accuracy",
    "recompile",
    "slow",
    "not_compiled",
    "healthy",
    "script_error",
    "needs_environment",
    "inconclusive",
]
Stage = Literal["dynamo", "aot_autograd", "inductor", "export", "decompose", "serialize", "aoti"]
FrontendName = Literal["compile", "export", "aoti"]
Blame = Literal["torch", "limitation", "usage"]
Aspect = Literal["value", "dtype", "shape", "gradient", "mutation", "state", "aliasing", "type", "error"]
Result = Literal["fails", "passes", "differs", "unknown"]
"""`fails`: the same failure. `differs`: another failure. `unknown`: it could not be run to the end."""


def numbered(name: str, number: int) -> str:
    """The name that a file of the first fault's has for the fault with this number."""
    stem, _, suffix = name.rpartition(".")
    return name if number == 1 else f"{stem}-{number}.{suffix}"


class Part(OpenEnded, BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class Location(Part):
    """A line of the upload. In a notebook, `line` counts from the top of code cell number `cell`."""

    file: str
    """The file's path in the upload."""
    line: int
    """The line, counted from 1."""
    cell: int | None = None
    """In a notebook, the code cell, counted from 1."""


class Excerpt(Part):
    """Some lines of the user's source, starting at `start`, with the numbers of those that the fault needs."""

    start: Location
    """Where the first line of `text` stands."""
    text: str
    """The lines, as they were written."""
    guilty: list[int]
    """The numbers of the lines that matter."""


class Error(Part):
    type: str
    """The exception's class, or the signal's name."""
    message: str
    """The first lines of its message."""
    signal: int | None = None
    """The number of the signal that killed the process."""
    phase: Literal["forward", "backward"] | None = None
    """The pass in which it came."""
    traceback: str = ""
    """The whole traceback and message."""
    suggested_fixes: str = ""
    """What torch's message proposes, whole and in torch's words."""


class Comparison(Part):
    """One compiled call beside eager. `error` is null where it is no number: a NaN, another dtype or shape."""

    call: int
    """The compiled call, counted from 1."""
    error: float | None
    """Its difference from eager. Null where that is no number."""
    noise: float
    """The difference that rounding alone gives."""


class Accuracy(Comparison):
    aspect: Aspect
    """What differs."""
    detail: str
    """The difference, in words."""

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, given: Any) -> Any:
        is_old = isinstance(given, dict) and "channel" in given
        return given | {"aspect": given.get("aspect") or given["channel"]} if is_old else given


class Repro(Part):
    verified: bool
    """Its exact text failed compiled and passed in eager, in a fresh interpreter."""
    route: Literal["graph", "source", "torch"]
    """Where its first candidate came from."""
    lines: int
    """Its lines of code."""
    ops: int
    """The operators in its graph."""
    requires: list[str] = []
    """The packages that it needs besides torch."""
    has_user_data: bool = False
    """It holds values from the user's script or data, because no made-up ones were seen to show the fault."""
    is_private: bool = False
    """Those values are text or tensors, and not just a few numbers. The draft then quotes nothing of it."""
    runs: int = 1
    """How often it was run to verify it."""
    failures: int = 1
    """How many of those runs failed."""
    caveat: str | None = None
    """Why it is not verified, or what else to know of it."""
    log: str = ""
    """What its failing run printed."""
    error: Error | None = None
    """What the repro's own verified run raised. Its sizes and names need not be those of `Report.error`."""
    accuracy: Accuracy | None = None
    """The difference in the repro's own verified run."""
    history: list[str] = []
    """What must happen before the failing call."""
    was_stopped_early: bool = False
    """The search did not get to its end, so a smaller repro may exist."""


class Size(Part):
    lines: int
    """Lines of code."""
    ops: int
    """Operators in the graphs."""


class Workaround(Part):
    change: str
    """The code or setting to apply."""
    verified: bool
    """The fault went away when it was tried."""
    description: str = ""
    """What it changes."""
    kinds: list[str] = []
    """What sort of change it is, in words that hold for any script. The next job of this bug tries these first."""
    fault: int = 1
    """Which of the report's `faults` it is for, counted from 1."""


class Change(Part):
    """Some lines of the patch."""

    start: Location
    """The first line that is removed, or else the line before which the new ones go."""
    removed: list[str]
    """The lines that go."""
    added: list[str]
    """The lines that come."""


class Graphs(Part):
    eager: int = 0
    """Always 0."""
    compiled: int | None = None
    """Without the patch. Null where the fault keeps Dynamo from making them."""
    cured: int | None = None
    """With the patch, in the same calls."""


class StepTimes(Part):
    """The milliseconds that a warm step spends in the compiled functions and their backward passes."""

    eager: float | None = None
    """With compilation off."""
    compiled: float | None = None
    """Without the patch. Null where the fault lets no step end."""
    cured: float | None = None
    """With the patch."""


class Tried(Part):
    """A change that did not cure the fault."""

    description: str
    """What it changed."""
    result: str
    """What then happened."""


class Cure(Part):
    verified: bool
    """With the patch, the script itself was examined past each fault and showed none. In eager it is unchanged."""
    description: str
    """What the patch changes, or that none was found."""
    checked: str = ""
    """How it was checked, and how far."""
    graphs: Graphs = Graphs()
    """How many graphs the script makes."""
    step_ms: StepTimes = StepTimes()
    """What a warm step takes."""
    changes: list[Change] = []
    """The patch, by file or cell. Empty where the job had no source, or found no cure."""
    tried: list[Tried] = []
    """What failed."""

    @property
    def is_slower_than_eager(self) -> bool:
        return self.step_ms.eager is not None and (self.step_ms.cured or 0) > self.step_ms.eager


class Cause(Part):
    package: str
    """`torch`, or a library's name as it is imported."""
    file: str
    """Within the package."""
    line: int
    """The guilty line where that is known, and else the function's first."""
    function: str
    """The function's name."""
    evidence: str = ""
    """What points to it."""


class Fault(Part):
    verdict: Verdict
    """What is wrong."""
    summary: str
    """The finding."""
    location: Location | None = None
    """The user's line behind it."""
    fingerprint: str | None = None
    """The same for every job that hits the same bug."""
    tests: list[str] = []
    """pytest's ids of the tests that meet it."""
    repro: str | None = None
    """Its repro's file name."""
    is_cured: bool = False
    """The script was seen without it, once patched."""


class Environment(Part):
    torch: str
    """The version of torch."""
    python: str
    """The version of Python."""
    device: str
    """`cpu` or `cuda`."""
    mapped_from_cuda: bool = False
    """The script is written for CUDA, and was run on the CPU."""
    cpu_capability: str | None = None
    """The vector instructions that torch uses, such as `AVX2`."""


class InnocentCause(Part):
    """An innocent reason for compiled and eager numbers to differ, and how to confirm it."""

    cause: str
    """Why the numbers may differ."""
    confirm: str
    """How to tell whether that is the reason."""


class Unchecked(Part):
    what: str
    """What was not checked."""
    why: str
    """The reason."""


class Checked(Part):
    calls: int
    """The compiled calls that were made."""
    compared: int
    """How many of them were compared with eager."""
    graphs: int
    """The graphs that were compiled."""
    cut_short: bool
    """The script was stopped before its end."""
    differences: list[InnocentCause] = []
    """Innocent reasons for its numbers to differ from eager's."""
    history: list[Comparison] = []
    """The error and noise of the compared calls."""
    unchecked: list[Unchecked] = []
    """What was left out, and why."""


class Shortfall(Part):
    """What a job that its budget cut short would need."""

    budget: float
    """The seconds to give the next job."""
    is_open_ended: bool
    """The job could not measure how much is left, so it may need more still."""
    basis: str
    """The measurements that it is worked out from."""


class Timing(Part):
    function: str
    """The compiled function."""
    warm_up_seconds: float
    """The time of its calls that compiled."""
    compiled_ms: float | None
    """A compiled call after warm-up. Null with too few calls."""
    eager_ms: float | None
    """The same call in eager."""


class Recompile(Part):
    function: str
    """The function that is compiled again and again."""
    guard: str
    """The guard that keeps failing."""
    count: int
    """How often it was compiled."""
    seconds: float
    """The time that this took."""
    hit_limit: bool
    """It reached torch's recompile limit."""


class Growth(Part):
    size: int
    """The size that was tried, in the unit of `grows_with`."""
    seconds: float
    """The time that it took."""


class Hang(Part):
    kind: Literal["compilation", "execution"]
    """What does not finish."""
    stuck_in: str
    """The function that it stays in."""
    stack: list[str]
    """The frames that it was seen in."""
    grows_with: str | None = None
    """What the time grows with."""
    growth: list[Growth] = []
    """The time at each size that was tried."""


class Memory(Part):
    eager_bytes: int
    """Peak memory in eager."""
    compiled_bytes: int
    """Peak memory when compiled."""


class GraphBreak(Part):
    reason: str
    """Dynamo's reason."""
    location: Location | None
    """The user's line."""
    ms: float | None = None
    """The time that a warm call spends outside any graph, from this break to the next graph. Null if not measured."""


class SideFinding(Part):
    verdict: Verdict
    """The verdict that it would have had alone."""
    summary: str
    """What was seen."""


class Ablation(Part):
    setting: Literal["backend", "mode", "dynamic"]
    """What was changed in the repro. For export, `backend` is the last step that is run."""
    value: str
    """What it was set to."""
    result: Result
    """What the repro then did."""
    error: str = ""
    """Its error, where it failed in another way."""


class Bisection(Part):
    backend: str
    """The first backend that shows the fault."""
    subsystem: str | None = None
    """The part of it without which the fault is gone."""
    application: str | None = None
    """The one use of that part which brings it."""


class RuntimeResult(Part):
    runtime: str
    """The runtime's name."""
    torch: str
    """Its version of torch."""
    result: Result
    """`fails` is the same failure, `differs` another, and `unknown` a run that did not get to its end."""
    detail: str = ""
    """What happened, if it differs or is unknown."""


class Regression(Part):
    """The neighbouring versions of torch, among those tried, between which the repro starts to fail."""

    good: str
    """The version on which it passes."""
    bad: str
    """The next one, on which it fails."""


class GraphNode(Part):
    """A value of the minified graph. `op` is `input`, `output` or the call that makes it."""

    name: str
    """The value's name."""
    op: str
    """`input`, `output` or the call that makes it."""
    inputs: list[str] = []
    """The names of the values that it is made from."""
    type: str = ""
    """Its dtype and shape."""


class Report(Part):
    format: Literal[2] = 2
    """The version of this format."""
    verdict: Verdict
    """What is wrong, if anything."""
    stage: Stage | None = None
    """The earliest stage of `torch.compile`, or step of export, that shows the fault."""
    frontend: FrontendName = "compile"
    """How the script asks torch to compile."""
    blame: Blame | None = None
    """Whose fault it is: a bug in torch, a limitation that torch states, or a rule that the script breaks."""
    summary: str
    """The finding, in a few sentences."""
    title: str = ""
    """The title that the job was given. It is for triage, and never public."""
    issue_title: str = ""
    """The title of the draft for GitHub."""
    fingerprint: str | None = None
    """The same for every job that hits the same bug."""
    location: Location | None = None
    """The user's line behind the fault."""
    repro: Repro | None = None
    """The facts of `repro.py`, if there is one."""
    original: Size = Size(lines=0, ops=0)
    """The size of the input."""
    workarounds: list[Workaround] = []
    """Each change that the cure makes."""
    cure: Cure | None = None
    """The patch, how it was checked and what it costs."""
    cause: Cause | None = None
    """The guilty function in torch. Else, for a fault in tracing Python, `library`."""
    library: Cause | None = None
    """The guilty line, where that is a library's and `location` only leads to it."""
    faults: list[Fault] = []
    """Every distinct fault, beginning with this report's own."""
    failing_in_eager: list[str] = []
    """pytest's ids of the tests that fail with compilation off too, and so are no fault of the compiler's."""
    torch_settings: dict[str, str] | None = None
    """The variables that torch's own minifier was run with."""
    environment: Environment | None = None
    """Where the job ran."""
    probes: int = 0
    """The compiled runs of candidates."""
    seconds: float = 0
    """The time that the job has taken."""

    notes: list[str] = []
    """Other things that are good to know."""
    side_findings: list[SideFinding] = []
    """Other symptoms that showed."""
    missing: list[str] = []
    """What the script needs, and did not have."""
    excerpts: list[Excerpt] = []
    """The user's source around the guilty lines."""
    error: Error | None = None
    """What the script raised or died of."""
    accuracy: Accuracy | None = None
    """The first result that differs from eager."""
    checked: Checked | None = None
    """How much was compared with eager."""
    shortfall: Shortfall | None = None
    """Set when the budget cut the job short: about how much it needs."""
    timings: list[Timing] = []
    """Warm-up and time per call, for each compiled function."""
    recompile: Recompile | None = None
    """The evidence for the verdict `recompile`."""
    hang: Hang | None = None
    """The evidence for the verdict `hang`."""
    memory: Memory | None = None
    """The evidence for the verdict `memory`."""
    graph_breaks: list[GraphBreak] = []
    """Where Dynamo broke the graph, the most costly first."""
    graph: list[GraphNode] = []
    """The repro's graph, in order."""

    explained: bool = False
    """The cure, ablation and bisection were run to their end."""
    ablation: list[Ablation] = []
    """What the repro does under other settings."""
    bisection: Bisection | None = None
    """Where torch's bisector finds the repro's fault."""
    runtimes: list[RuntimeResult] = []
    """What the repro does on other runtimes."""
    regression: Regression | None = None
    """The versions of torch between which the repro starts to fail."""
    step_seconds: dict[str, float] = {}
    """The time of each step of the job."""

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, given: Any) -> Any:
        is_old = isinstance(given, dict) and given.get("format") == 1
        return given | {"format": 2, "stage": given.get("stage") or given.get("frontend_stage")} if is_old else given
