"""What every route hands back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

from torchrepro_minify.contract.report import GraphNode, Growth
from torchrepro_minify.pipeline.case import Opening
from torchrepro_minify.pipeline.routes.shedding import Kept
from torchrepro_minify.runtime.places import Line
from torchrepro_minify.search.prober import Evidence
from torchrepro_minify.symptoms.failure import Failure
from torchrepro_minify.wire.graphs import StoredGraph


@dataclass(frozen=True)
class Draft:
    """A repro that has not been verified yet."""

    text: str
    evidence: Evidence
    ops: tuple[str, ...] = ()
    guilty: tuple[tuple[Line, ...], ...] = ()
    """For each op that is left, the user's frames that made it."""
    graph: tuple[GraphNode, ...] = ()
    kept: Kept = Kept.NOTHING
    failure: Failure | None = None
    """As this text shows it, where that is in other words than the route's own failure has."""
    variables: tuple[tuple[str, str], ...] = ()
    """Of the environment, for the repro to set before anything else."""
    has_margin: Callable[[], bool] | None = None
    lenders: tuple[str, ...] = ()
    """The libraries of whose code it holds more than a few lines."""


@dataclass(frozen=True)
class Reduced:
    route: Literal["graph", "source", "torch"]
    failure: Failure
    drafts: Iterable[Draft]
    """Smallest first. The later ones are for when it does not verify."""
    finished: bool
    growth: list[Growth] = field(default_factory=list)
    grows_with: str | None = None
    torch_settings: dict[str, str] | None = None
    best: StoredGraph | Opening | None = None
    """The smallest candidate, as a later job can start from it."""
