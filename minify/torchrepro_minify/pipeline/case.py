"""A fault, and what there is to reproduce it from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from torchrepro_minify.contract.options import JobOptions
from torchrepro_minify.runtime.interpreter import Interpreter
from torchrepro_minify.runtime.observer import Observer
from torchrepro_minify.runtime.watch import Limits
from torchrepro_minify.symptoms.finding import Finding, captures_of

_RERUN_SHARE = 0.25


@dataclass(frozen=True)
class Opening:
    """A first candidate of the source route."""

    text: str
    origin: str
    borrowed: tuple[tuple[str, str], ...] = ()
    """The code in it that is a library's, after the library's name."""


@dataclass
class Case:
    """A capture has no script to observe, only its openings."""

    finding: Finding
    options: JobOptions
    interpreter: Interpreter
    observer: Observer | None
    openings: Callable[[], Iterator[Opening]]
    artifacts: dict[str, str]
    notes: list[str]
    is_out_of_time: bool = False
    """The job was stopped, or its budget ran out, before a candidate showed the fault."""

    def with_later_inputs(self) -> Finding | None:
        """The inputs of a graph's first run are always kept. A fault in a later run may need that run's own."""
        if (place := self.finding.rerun_at) is None or self.observer is None:
            return None
        limits = Limits(self.options.budget * _RERUN_SHARE)
        run = self.observer.run("compiled", limits, defaults=self.interpreter.facts.defaults, capture_at=list(place))
        return replace(self.finding, graphs=captures_of(run.lead, place[0]))
