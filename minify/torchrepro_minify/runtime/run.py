"""What one run left behind."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

Record = dict[str, Any]
"""A line of a journal. `probe/recorder.py` writes most kinds."""
Ending = Literal["exit", "stopped", "settled", "time", "hang", "memory", "interrupted"]
"""`stopped`: the probe had seen enough. `settled`: nothing new was compiled for a while."""
_C_FRAME = re.compile(r'File "(.+)", line (\d+) in (.+)')
_OUTPUT_BYTES = 200_000


@dataclass(frozen=True)
class Position:
    """Where a process was last. `phase` is `script`, `call`, `compile`, `run` or `backward`."""

    phase: str = "script"
    call: int = 0
    graph: int = -1
    run: int = 0
    since: float = 0

    @staticmethod
    def read(path: Path) -> "Position":
        try:
            phase, call, graph, run, since = path.read_text().split()
            return Position(phase, int(call), int(graph), int(run), float(since))
        except (OSError, ValueError):  # Not written yet.
            return Position()


@dataclass(frozen=True)
class Process:
    pid: int = 0
    records: list[Record] = field(default_factory=list)
    position: Position = field(default_factory=Position)
    native_dump: str = ""
    """What `faulthandler` wrote."""

    def all(self, kind: str) -> list[Record]:
        return [record for record in self.records if record["kind"] == kind]

    def first(self, kind: str) -> Record | None:
        return next(iter(self.all(kind)), None)

    @property
    def name(self) -> str:
        return str((self.first("process") or {}).get("name", ""))

    @property
    def peak_memory(self) -> int:
        return max((record["peak"] for record in self.all("memory")), default=0)

    @property
    def graphs(self) -> list[Record]:
        restarted = {record["graph"] for record in self.all("restart")}
        return [record for record in self.all("graph") if record["graph"] not in restarted]

    def stacks(self) -> list[list[tuple[str, int, str]]]:
        """Samples of the stack, outermost frame first."""
        sampled = [[(file, line, name) for file, line, name in record["frames"]] for record in self.all("stack")]
        dumps = [_C_FRAME.findall(dump)[::-1] for dump in self.native_dump.split("most recent call first")[1:]]
        return sampled or [[(file, int(line), name) for file, line, name in dump] for dump in dumps]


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
    """The process that hung."""

    def all(self, kind: str) -> list[Record]:
        return sorted((r for process in self.processes for r in process.all(kind)), key=lambda record: record["time"])

    def first(self, kind: str) -> Record | None:
        return next(iter(self.all(kind)), None)

    def owner(self, record: Record) -> Process:
        return next(process for process in self.processes if any(record is own for own in process.records))

    def named(self, name: str) -> Process:
        return next((process for process in self.processes if process.name == name), Process())

    @property
    def lead(self) -> Process:
        """The process that hung, or else the first that made a compiled call."""
        stuck = (process for process in self.processes if process.pid == self.stuck)
        return next(stuck, None) or next((process for process in self.processes if process.name), Process())

    @property
    def result(self) -> Record | None:
        return self.first("result")

    @property
    def passed(self) -> bool:
        return self.ending == "exit" and self.status == 0

    @property
    def failed(self) -> bool:
        return self.ending == "exit" and self.status != 0

    @property
    def ops(self) -> int:
        return max((record["ops"] for record in self.all("graph")), default=0)


def read_processes(folder: Path) -> list[Process]:
    pids = sorted({int(path.stem) for path in folder.glob("*.*") if path.stem.isdigit()})
    return [_read_process(folder, pid) for pid in pids]


def _read_process(folder: Path, pid: int) -> Process:
    journal, dump = folder / f"{pid}.jsonl", folder / f"{pid}.stack"
    # What follows the last newline is nothing, or a record that a kill cut short.
    lines = journal.read_text().split("\n")[:-1] if journal.exists() else []
    position = Position.read(folder / f"{pid}.status")
    return Process(pid, [json.loads(line) for line in lines], position, read_tail(dump) if dump.exists() else "")


def read_tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _OUTPUT_BYTES))
        return file.read().decode(errors="replace")
