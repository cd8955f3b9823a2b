"""A captured graph. Captures store these fields under these names, so none may be renamed or removed."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class StoredValue:
    """A number, as its `literal`, or else a tensor."""

    name: str = ""
    literal: str | None = None
    shape: tuple[int, ...] = ()
    stride: tuple[int, ...] = ()
    offset: int = 0
    dtype: str = "float32"
    device: str = "cpu"
    requires_grad: bool = False
    leaf: bool = True
    parameter: bool = False
    low: int | float = -1
    high: int | float = 1
    storage: int = 0
    data: str | None = None
    dynamic: tuple[int, ...] = ()
    buffer: bool = False
    """An exported module holds it, and may change it from call to call."""


@dataclass(frozen=True)
class StoredStep:
    name: str
    code: str
    statement: bool
    contexts: tuple[str, ...]
    origin: tuple[tuple[str, int], ...]
    counts: bool
    draws: bool = False
    writes: bool = True
    """To an operand. Where that was not measured, it may."""


@dataclass(frozen=True)
class StoredGraph:
    calls: list[list[StoredValue]]
    """The inputs of earlier compilations of the same frame, and last those of this one."""
    steps: list[StoredStep]
    outputs: list[str]
    contexts: list[str]
    approximated: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    """The autograd functions that its steps apply."""
    faithful: "StoredGraph | None" = None
    """Where the bodies of checkpoints and autograd functions were inlined: the same graph with them kept."""
