"""What the controller asks of one run."""

import json
import signal
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

PLAN_VARIABLE, WITNESS_VARIABLE = "TORCHREPRO_PLAN", "TORCHREPRO_WITNESS"
SAMPLE_SIGNAL = signal.SIGVTALRM
"""Asks a process for its stack. Scripts have no use for this signal."""
STOP_FILE = "stop"
Mode = Literal["plain", "compiled", "eager", "moved", "shadow", "race"]
"""How a script's compiled calls run. `plain` records nothing, and `moved` is eager with other rounding."""


@dataclass(frozen=True)
class Plan:
    task: str = "script"
    """The name of a task in `probe/tasks/run.py`."""
    mode: Mode = "plain"
    folder: str = ""
    """Where the journals go."""
    root: str = ""
    entry: str = ""
    is_module: bool = False
    is_shell: bool = False
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    values: str = ""
    """The folder of recorded tensors."""
    kernels: str = ""
    """The folder of the C++ kernels that the job has built."""
    lasting: list[str] = field(default_factory=list)
    """The paths below which a write reaches the user's own files."""
    prelude: str = ""
    """Code to run before the script."""
    overrides: dict[str, Any] = field(default_factory=dict)
    """Arguments forced on every `torch.compile`."""
    export_overrides: dict[str, Any] = field(default_factory=dict)
    """And on every `torch.export.export`."""
    defaults: dict[str, Any] = field(default_factory=dict)
    """torch's settings in a clean process. With them, graphs are printed and their inputs kept."""
    own_operators: list[str] = field(default_factory=list)
    """The namespaces of the custom ops that the project itself defines."""
    fake_cuda: bool = False
    builds_alone: bool = False
    """Without Inductor's pool of compile workers."""

    digests: bool = False
    """Summarise what each call returns and changes, and keep what the script prints."""
    digest_seconds: float | None = None
    """The digests end, with a note, once they have taken this long."""
    outlines: bool = False
    """Note how the calls differ from one another, and what becomes of their results."""
    disturbed: bool = False
    """Change what a result must not depend on: the clocks, and the bytes in new memory."""
    last_call: int | None = None
    """Stop when the call after this one begins."""
    awaits_backward: bool = False
    """The run goes on after `last_call`, until a backward pass has followed it."""
    capture_at: list[int] | None = None
    """A graph and the number of a run of it whose inputs to keep."""
    stop_before_build: bool = False
    stop_at_error: bool = False

    sought: list[str] = field(default_factory=list)
    """`shadow`: the only channels that count. Gradients are then those of the script's own loss."""
    unseen_from: int | None = None
    """`shadow`: no other run has seen this call end, so a crash or a recompile limit from here on ends this one."""
    own_draws: bool = False
    """`shadow`: the compiler keeps its own generator, and only the statistics of its draws are compared."""
    seed: int = 0
    ulps: int = 1
    """`moved`: which way results move, and by how many units in the last place. Seeds 2n and 2n + 1 mirror."""
    calls: list[int] = field(default_factory=list)
    """The calls to race or to lift."""
    backward: bool = False
    """`race`: with the backward pass."""
    one_thread: bool | None = None
    """`race`: by default, only where the machine is busy."""
    stack: list[tuple[str, int]] = field(default_factory=list)
    coverage: dict[str, dict[str, list[Any]]] | None = None
    """`lift`: the frames to lift, and what an earlier run found each of them to execute."""
    named: str = ""
    """`lift`: an attribute whose writer is lifted too."""
    as_if_compiling: bool = False
    """In an eager run, code that asks whether it is being compiled is told that it is."""
    modules: list[str] = field(default_factory=list)
    """To look for, or to give the versions of."""

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)))

    @staticmethod
    def load(path: str | Path) -> "Plan":
        return Plan(**json.loads(Path(path).read_text()))
