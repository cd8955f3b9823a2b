"""What a front end must say of itself."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from torchrepro_minify.candidates.graph.data import DataStore
from torchrepro_minify.candidates.graph.program import Program
from torchrepro_minify.candidates.setup import Setup
from torchrepro_minify.candidates.sketch import Sketch
from torchrepro_minify.candidates.source.script import Script
from torchrepro_minify.contract.report import Report
from torchrepro_minify.remedies.remedy import Clues, Remedy
from torchrepro_minify.runtime.observer import Observer
from torchrepro_minify.runtime.run import Process
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.wire.plan import Plan


class Variant(NamedTuple):
    """A row of the ablation. It has no plan where it is the repro itself."""

    setting: Literal["backend", "mode", "dynamic"]
    value: str
    text: str
    plan: Plan | None


class Words(NamedTuple):
    """What a summary calls the side that is not eager."""

    code: str
    script: str
    when_on: str
    can_break_the_graph: bool


class Frontend(ABC):
    words = Words("the compiled code", "the compiled script", "With compilation on", True)
    control: Plan
    """How a probe runs a candidate with this front end off."""
    control_words: str
    """For a repro that fails its control run."""
    earlier_stages: Mapping[str, Plan]
    """Earliest first, each with the overrides that stop there even where no edit of the text does."""
    shortcuts: Mapping[str | None, Plan] = {}
    """For a stage, the overrides that run only its cheap first part."""
    can_lift = True
    """One call can be lifted out of a script, and compiled alone."""
    promises_speed = True
    keeps_python = True
    """The script goes on with its own objects, so what it prints and its plain variables should be eager's."""
    has_steps = False
    """Making the program takes calls of its own, so the first use of it is not call 1."""

    @abstractmethod
    def graph_sketch(self, program: Program, store: DataStore, final: bool) -> Sketch: ...

    @abstractmethod
    def source_sketch(self, script: Script) -> Sketch: ...

    def may_have_written(self, text: str) -> bool:
        """For a repro that comes without its report."""
        return True

    def control_text(self, text: str) -> str:
        """What must pass in a fresh interpreter under TORCHDYNAMO_DISABLE=1, for this repro."""
        return text

    def raiser(self, process: Process, call: int) -> str:
        """What a summary says has raised in this call."""
        return self.words.code

    def interpreted(self, report: Report, runs: Runs, call: int) -> Report:
        """A symptom's report, with what only the front end knows."""
        return report

    def obstacles(self, observer: Observer, report: Report, seconds: float) -> tuple[str, dict[str, str]] | None:
        """What else stands in the script's way behind this fault: a note, and artifacts."""
        return None

    @abstractmethod
    def last_stage(self, setup: Setup) -> str | None:
        """Where a script that is set up like this stops. None for a compiler of the user's own."""

    @abstractmethod
    def evident_stage(self, has_graph: bool, frames: Sequence[str]) -> str | None:
        """From where in torch a compilation was, if that leaves no doubt."""

    @abstractmethod
    def stage_fields(self, stage: str | None) -> dict[str, Any]:
        """For the report."""

    @abstractmethod
    def backend_to_warm(self, stage: str | None) -> str: ...

    @abstractmethod
    def program_at(self, program: Program, stage: str | None) -> Program:
        """One that stops at this stage."""

    @abstractmethod
    def script_at(self, script: Script, stage: str | None) -> Script: ...

    @abstractmethod
    def ablations(self, text: str) -> Iterator[Variant]: ...

    @abstractmethod
    def switched_stage(self, stage: str | None) -> str | None:
        """The stage of `torch.compile` whose switches act on this one, if any do."""

    @abstractmethod
    def asked_for(self, clues: Clues) -> Iterator[Remedy]:
        """The changes that the finding itself calls for. They are tried before any switch."""

    @abstractmethod
    def wider_remedies(self, clues: Clues) -> list[Iterable[Remedy]]:
        """The rungs after the switches, from the narrowest."""

    @abstractmethod
    def minifier_variables(self, stage: str | None, after: str, level: int) -> dict[str, str] | None:
        """That make torch dump for its own minifier. None where it has none."""
