"""A verdict, and all that is needed to reproduce it."""

from dataclasses import dataclass, field, replace
from typing import Any

from torchrepro_minify.candidates.graph.loops import unrolled_at
from torchrepro_minify.candidates.setup import Setup
from torchrepro_minify.contract.report import Report
from torchrepro_minify.frontends import FRONTENDS
from torchrepro_minify.frontends.frontend import Frontend
from torchrepro_minify.runtime.places import Line
from torchrepro_minify.runtime.run import Process
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.symptoms.failure import Failure
from torchrepro_minify.wire.graphs import StoredGraph
from torchrepro_minify.wire.records import Compilation, Kept


@dataclass(frozen=True)
class Finding:
    report: Report
    failure: Failure | None = None
    call: int = 0
    setup: Setup = field(default_factory=Setup)
    graphs: list[StoredGraph] = field(default_factory=list)
    """Captured graphs that may show the failure, likeliest first. With no failure: those left to examine."""
    rerun_at: tuple[int, int] | None = None
    """A later run of a graph whose inputs were not kept."""
    stack: list[Line] = field(default_factory=list)
    """The user's frames at the fault, outermost first."""
    calls: list[int] = field(default_factory=list)
    """The calls worth replaying: those that compiled, and the one that failed."""
    blamed: list[Line] = field(default_factory=list)
    differentiated: list[int] = field(default_factory=list)
    named: str = ""
    """The attribute that the fault hangs on, if it names one."""
    runs: Runs | None = field(default=None, compare=False, repr=False)
    """Those in which this job saw it."""

    @property
    def frontend(self) -> Frontend:
        return FRONTENDS[self.setup.frontend]

    @property
    def loop(self) -> tuple[Line, ...]:
        """The user's frames inside the loop whose many rounds the fault is likely to need."""
        return unrolled_at(self.graphs[0]) if self.failure and self.failure.needs_many_ops and self.graphs else ()

    def saying(self, **fields: Any) -> "Finding":
        return replace(self, report=self.report.model_copy(update=fields))


def captures_of(process: Process, graph: int) -> list[StoredGraph]:
    return [record.program for record in process.all(Kept) if record.graph == graph][-1:]


def calls_up_to(process: Process, call: int, most: int = 4) -> list[int]:
    compiling = sorted({record.call for record in process.all(Compilation) if record.call < call})
    return sorted({1, *compiling[-most:], call} - {0})
