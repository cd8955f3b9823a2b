"""What the controller asks of one run. Both sides import this file, so it imports no torch."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

PLAN_VARIABLE = "TORCHREPRO_PLAN"
RESULT, RANDOM = "RESULT", "RANDOM"
"""In a digest: the call's result, and the state of the random streams."""
Mode = Literal["plain", "compiled", "eager", "shadow", "race"]


@dataclass(frozen=True)
class Plan:
    task: str = "script"
    """The name of a task in `tasks.py`."""
    mode: Mode = "plain"
    """How the script's compiled calls run. `plain` records nothing."""
    folder: str = ""
    """Where the journals go."""
    root: str = ""
    entry: str = ""
    is_module: bool = False
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    values: str = ""
    """The folder of recorded tensors."""
    kernels: str = ""
    """The folder of the C++ kernels that the job has built."""
    prelude: str = ""
    """Code to run before the script."""
    overrides: dict[str, Any] = field(default_factory=dict)
    """Arguments forced on every `torch.compile`."""
    defaults: dict[str, Any] = field(default_factory=dict)
    """torch's settings in a clean process. With them, graphs are printed and their inputs kept."""
    own_operators: list[str] = field(default_factory=list)
    """The namespaces of the custom ops that the project itself defines."""
    digests: bool = False
    other_garbage: bool = False
    """Fill new memory with a pattern. Forks of one parent would otherwise find the same bytes in `torch.empty`."""
    last_call: int | None = None
    """Stop when the call after this one begins."""
    capture_at: list[int] | None = None
    """A graph and the number of a run of it whose inputs to keep."""
    stop_before_build: bool = False
    stop_at_error: bool = False
    fake_cuda: bool = False
    details: dict[str, Any] = field(default_factory=dict)
    """Whatever else one task needs."""

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)))

    @staticmethod
    def load(path: str | Path) -> "Plan":
        return Plan(**json.loads(Path(path).read_text()))
