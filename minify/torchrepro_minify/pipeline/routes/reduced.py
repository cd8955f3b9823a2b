"""What every route hands back, and the steps that the routes share."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from torchrepro_minify.contract.report import GraphNode, Growth, Stage
from torchrepro_minify.diagnose.finding import Failure, Line, Setup
from torchrepro_minify.search.prober import Evidence, Prober
from torchrepro_minify.search.loop import OutOfTimeError

_EARLIER_BACKENDS: dict[Stage, str] = {"dynamo": "eager", "aot_autograd": "aot_eager"}
_COSTLY_KINDS = ("hang", "memory", "slow")
_COSTLY_SECONDS, _COSTLY_PROBES = 180, 6
"""For failures whose every probe is slow or large, the last few lines are not worth the wait."""


@dataclass(frozen=True)
class Draft:
    """A repro that has not been verified yet."""

    text: str
    evidence: Evidence
    ops: tuple[str, ...] = ()
    guilty: tuple[tuple[Line, ...], ...] = ()
    """For each op that is left, the user's frames that made it."""
    graph: tuple[GraphNode, ...] = ()
    has_user_data: bool = False


@dataclass(frozen=True)
class Reduced:
    route: Literal["graph", "source", "torch"]
    failure: Failure
    drafts: list[Draft]
    """Smallest first. The later ones are for when it does not verify."""
    finished: bool
    growth: list[Growth] = field(default_factory=list)
    grows_with: str | None = None
    torch_settings: dict[str, str] | None = None


def backend_for(failure: Failure) -> str | None:
    """The cheapest backend that shows a failure, if it is not the script's own.

    The debugging backends promise neither speed nor thrift, so that one of them is slow or greedy is no bug.
    """
    return _EARLIER_BACKENDS.get(failure.stage) if failure.stage and failure.kind not in ("slow", "memory") else None


def find_stage(prober: Prober, setup: Setup, fails: Callable[[], bool]) -> Stage | None:
    """The first stage whose backend shows the failure. None for a backend of the user's own that alone shows it."""
    prober.interpreter.warm("aot_eager")
    try:
        for stage, backend in _EARLIER_BACKENDS.items():
            prober.overrides = {"backend": backend}
            if setup.backend == backend or fails():
                return stage
    except OutOfTimeError:
        return None
    finally:
        prober.overrides = {}
    return "inductor" if setup.backend == "inductor" else None


def prepare(prober: Prober, failure: Failure, setup: Setup) -> None:
    prober.interpreter.warm(backend_for(failure) or ("inductor" if setup.backend == "inductor" else "eager"))


def limit_costly_search(prober: Prober, failure: Failure) -> None:
    if failure.kind in _COSTLY_KINDS:
        slowest = max((run.seconds for _, run in prober.finished if run.ending == "exit"), default=0)
        prober.until = min(prober.until, prober.progress.seconds + max(_COSTLY_SECONDS, _COSTLY_PROBES * slowest))


def parallel_probes(failure: Failure) -> int:
    """A probe keeps about two cores busy, and measurements must not disturb one another."""
    return 1 if failure.kind in _COSTLY_KINDS else max(1, min(8, len(os.sched_getaffinity(0)) // 2))


def fallbacks(count: int) -> list[int]:
    """Which of a search's best candidates to verify, in order: the last, and a few ever earlier ones."""
    return list(dict.fromkeys(max(0, count - 1 - back) for back in (0, 1, 4, count)))
