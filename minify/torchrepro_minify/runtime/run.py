"""What one run left behind."""

import functools
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import TypeAdapter

from torchrepro_minify.isolation.scene import Refusal
from torchrepro_minify.wire.records import (
    Compilation,
    Frame,
    Grew,
    Record,
    Restarted,
    Sampled,
    Stack,
    Started,
    Timed,
    Traced,
)

R = TypeVar("R", bound=Record)
Ending = Literal["exit", "stopped", "settled", "time", "hang", "memory", "interrupted"]
"""`stopped`: the probe had seen enough. `settled`: nothing new was compiled for a while."""
_C_FRAME = re.compile(r'File "(.+)", line (\d+) in (.+)')
_OUTPUT_BYTES = 200_000
_adapter: Callable[[type], TypeAdapter[Any]] = functools.cache(TypeAdapter)


@dataclass(frozen=True)
class Position:
    """Where a process was last. `phase` is `script`, `call`, `compile`, `run` or `backward`."""

    phase: str = "script"
    call: int = 0
    graph: int = -1
    run: int = 0
    ops: int = 0
    since: float = 0
    is_tuned: bool = False
    """The graph is autotuned, so its size says nothing of how long it takes to compile."""

    def described(self, is_comparing: bool) -> str:
        if self.phase == "compile":
            return (
                f"compiling graph {self.graph + 1} ({self.ops} ops)" if self.graph >= 0 else f"tracing call {self.call}"
            )
        if self.phase == "backward":
            return f"{'comparing' if is_comparing else 'in'} the backward pass of call {self.call}"
        if self.phase == "script":
            return f"after call {self.call}" if self.call else "before its first compiled call"
        return f"{'comparing' if is_comparing else 'in'} call {self.call}"

    @staticmethod
    def read(path: Path) -> "Position":
        try:
            phase, call, graph, run, ops, since, is_tuned = path.read_text().split()
            return Position(phase, int(call), int(graph), int(run), int(ops), float(since), is_tuned == "1")
        except (OSError, ValueError):  # Not written yet.
            return Position()


def dumped_stacks(dump: str) -> list[Stack]:
    """From what `faulthandler` wrote."""
    found = (_C_FRAME.findall(part)[::-1] for part in dump.split("most recent call first")[1:])
    return [[Frame(file, int(line), name) for file, line, name in stack] for stack in found]


@dataclass(frozen=True)
class Process:
    pid: int = 0
    lines: dict[str, list[Any]] = field(default_factory=dict)
    """The journal, by kind of record."""
    position: Position = field(default_factory=Position)
    native_dump: str = ""
    _decoded: dict[type, list[Any]] = field(default_factory=dict)

    def all(self, kind: type[R]) -> list[R]:
        if kind not in self._decoded:
            self._decoded[kind] = [_adapter(kind).validate_python(line) for line in self.lines.get(kind.__name__, ())]
        return self._decoded[kind]

    def first(self, kind: type[R]) -> R | None:
        return next(iter(self.all(kind)), None)

    @property
    def name(self) -> str:
        return started.name if (started := self.first(Started)) else ""

    @property
    def peak_memory(self) -> int:
        return max((record.peak for record in self.all(Grew)), default=0)

    @property
    def graphs(self) -> list[Traced]:
        restarted = {record.graph for record in self.all(Restarted)}
        return [record for record in self.all(Traced) if record.graph not in restarted]

    def stacks(self) -> list[Stack]:
        """Samples of where it was."""
        return [record.stack for record in self.all(Sampled)] or dumped_stacks(self.native_dump)


@dataclass(frozen=True)
class Run:
    ending: Ending
    status: int | None
    """The exit code, or minus the signal. None if the run was ended from outside."""
    seconds: float
    output: str
    processes: list[Process]
    """By process id, so the script's own comes first."""
    stuck: int = 0
    waited: float = 0
    """The process that hung, and the seconds that it was allowed."""
    started: float = 0
    """On the clock of its records."""
    refusals: list[Refusal] = field(default_factory=list)
    """The writes and connections that its isolation did not let through."""

    def all(self, kind: type[R]) -> list[R]:
        return sorted((r for process in self.processes for r in process.all(kind)), key=lambda record: record.time)

    def first(self, kind: type[R]) -> R | None:
        return next(iter(self.all(kind)), None)

    def owner(self, record: Record) -> Process:
        return next(process for process in self.processes if any(record is own for own in process.all(type(record))))

    def named(self, name: str) -> Process:
        return next((process for process in self.processes if process.name == name), Process())

    @property
    def lead(self) -> Process:
        """The process that hung, or else the first that made a compiled call."""
        stuck = (process for process in self.processes if process.pid == self.stuck)
        return next(stuck, None) or next((process for process in self.processes if process.name), Process())

    @property
    def passed(self) -> bool:
        return self.ending == "exit" and self.status == 0

    @property
    def failed(self) -> bool:
        return self.ending == "exit" and self.status != 0

    @property
    def calls(self) -> int:
        return max((process.position.call for process in self.processes), default=0)

    @property
    def has_returned(self) -> bool:
        """From at least one compiled call."""
        return self.first(Timed) is not None

    @property
    def compilations(self) -> int:
        """Of the function that was compiled most often."""
        return max(Counter((record.file, record.code) for record in self.all(Compilation)).values(), default=0)

    @property
    def ops(self) -> int:
        return max((record.ops for record in self.all(Traced)), default=0)


def read_processes(folder: Path, outward: Callable[[str], str]) -> list[Process]:
    """`outward` turns the run's paths into the user's."""
    pids = sorted({int(path.stem) for path in folder.glob("*.*") if path.stem.isdigit()})
    return [_read_process(folder, pid, outward) for pid in pids]


def _read_process(folder: Path, pid: int, outward: Callable[[str], str]) -> Process:
    journal, dump = folder / f"{pid}.jsonl", folder / f"{pid}.stack"
    lines = defaultdict(list)
    # What follows the last newline is nothing, or a record that a kill cut short.
    for line in map(json.loads, outward(journal.read_text()).split("\n")[:-1] if journal.exists() else []):
        lines[line.pop("kind")].append(line)
    native_dump = outward(read_tail(dump)) if dump.exists() else ""
    return Process(pid, lines, Position.read(folder / f"{pid}.status"), native_dump)


def read_tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _OUTPUT_BYTES))
        return file.read().decode(errors="replace")
