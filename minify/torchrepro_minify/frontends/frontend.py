"""What a front end must say of itself."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torchrepro_minify.candidates.graph.program import Program
from torchrepro_minify.candidates.setup import Setup
from torchrepro_minify.candidates.source.script import Script


@dataclass(frozen=True)
class Remedy:
    """A change that might cure a fault, in the form in which it is shown and the form in which it is tried."""

    change: str
    description: str
    prelude: str = ""
    overrides: dict[str, Any] = field(default_factory=dict)
    edit: tuple[Path, str] | None = None
    """A file of the project and its new text."""


class Frontend(ABC):
    control: Mapping[str, str]
    """The variables that switch it off, with which a repro must pass."""
    earlier_stages: Mapping[str, dict[str, Any]]
    """Earliest first, each with the overrides that stop there."""

    @abstractmethod
    def spell(self, program: Program) -> str:
        """The expression that compiles the program's `fn`."""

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
    def ablations(self, text: str) -> Iterator[tuple[str, str, dict[str, Any] | None]]:
        """Each setting and value that maintainers ask about, with its overrides. None where the repro has it."""

    @abstractmethod
    def remedies(self, stage: str | None, text: str, message: str) -> Iterator[Remedy]:
        """Settings to try, given the repro and what torch said."""

    @abstractmethod
    def last_resorts(self, stage: str | None) -> Iterator[Remedy]: ...
