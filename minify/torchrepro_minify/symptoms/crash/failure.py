"""A crash, as the later steps know it."""

import signal
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torchrepro_minify.candidates.graph.bench import Bench
from torchrepro_minify.candidates.graph.guesses import named_by, near
from torchrepro_minify.candidates.graph.program import Program
from torchrepro_minify.candidates.sketch import Sketch, synchronised
from torchrepro_minify.contract.report import Error, Report
from torchrepro_minify.runtime.places import Line
from torchrepro_minify.runtime.run import Process, Run
from torchrepro_minify.search.prober import Evidence, Prober
from torchrepro_minify.symptoms.crash.signature import Signature, headline, of_a_kernel, signature_of, words
from torchrepro_minify.symptoms.failure import Failure
from torchrepro_minify.symptoms.fingerprint import by_ops, hashed
from torchrepro_minify.wire.plan import Plan
from torchrepro_minify.wire.records import Fatal

_SIGNALS = {
    "Segmentation fault": signal.SIGSEGV,
    "Floating": signal.SIGFPE,
    "Aborted": signal.SIGABRT,
    "Bus error": signal.SIGBUS,
    "Illegal instruction": signal.SIGILL,
}
_OF_THE_HEAP = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS)
_MOVED_RUNS, _MOVED_ULPS = 2, 4


def fatal_signal(run: Run) -> tuple[Process, int] | None:
    """From the dump and not the exit status, since the process that dies may be a child of the script."""
    for process in run.processes:
        for text, number in _SIGNALS.items():
            if f"Fatal Python error: {text}" in process.native_dump:
                return process, int(number)
    return None


@dataclass(frozen=True, kw_only=True)
class Crash(Failure):
    kind = "crash"
    signature: Signature
    before_build: bool = False
    """It comes before any generated code is built, so probes need not build any."""
    is_own_check: bool = False
    """The script's own assertion, which a smaller script must not fail by rounding alone."""
    knows_frames: bool = True
    """False when it comes from a report, and is looked for in a torch whose functions may have other names."""
    is_loose: bool = False
    """Another stage runs the op from other frames, and may name another overload of it."""
    needs_a_guard: bool = False
    """A line of the code has narrowed a size. An example of size 1 gives the same error with no code at all."""

    def same(self, run: Run) -> bool:
        if number := self.signature.signal:
            return run.status == -number or ((died := fatal_signal(run)) is not None and died[1] == number)
        found = [signature_of(record.error) for record in run.all(Fatal)] if run.failed else []
        if self.signature.is_an_overflow:
            return any(item.type == self.signature.type for item in found)
        if self.is_loose and any(map(self.signature.resembles, found)):
            return True
        if self.knows_frames:
            return self.signature in found
        return any(replace(item, frames=()) == self.signature or self.signature.is_reworded_as(item) for item in found)

    def at_another_stage(self) -> Failure:
        return replace(self, is_loose=True)

    def reworded(self, message: str) -> Failure:
        return replace(self, signature=replace(self.signature, words=words(message)))

    def text(self, sketch: Sketch, evidence: Evidence) -> str:
        text = sketch.plain(eager_first=True)
        return synchronised(text) if self.signature.is_a_kernels else text

    def shown_by(self, sketch: Sketch, prober: Prober) -> Evidence | None:
        text, plan = self.text(sketch, Evidence()), Plan(mode="compiled", stop_before_build=self.before_build)
        if not prober.eager(text).passed:
            return None
        runs = (prober.compiled(text, plan, again=attempt > 0) for attempt in range(2 if self.varies else 1))
        if (run := next(filter(self.same, runs), None)) is None:
            return None
        if self.needs_a_guard and not any(record.error.blamed for record in run.all(Fatal)):
            return None
        moved = (Plan(mode="moved", seed=seed, ulps=_MOVED_ULPS) for seed in range(_MOVED_RUNS))
        is_rounding = self.is_own_check and not all(prober.eager(text, plan).passed for plan in moved)
        return (
            None
            if is_rounding
            else Evidence(
                run.ops, message=self.as_seen(run, Evidence())["error"].message, compilations=run.compilations
            )
        )

    @property
    def varies(self) -> bool:
        """A damaged heap may go unnoticed."""
        return self.signature.signal in _OF_THE_HEAP or self.signature.is_a_kernels

    @property
    def needs_values(self) -> bool:
        return not self.before_build

    @property
    def is_known_without_repro(self) -> bool:
        return bool(self.signature.frames)

    def fingerprint(self, ops: Sequence[str]) -> str:
        own = self.signature
        is_telling = (own.frames or own.words) and not own.is_a_kernels
        return hashed(self.kind, own.type, own.frames, own.words, *([] if is_telling else by_ops(self.stage, ops)))

    def heading(self, evidence: Evidence) -> str:
        kind = "" if self.signature.is_a_kernels else f"{self.signature.type}: "
        return f"{kind}{evidence.message}".removesuffix(": ")

    def torch_settings(self) -> tuple[str, int]:
        """`aot` gives smaller graphs, but misses AOTAutograd and the pattern rewrites that come before it."""
        if self.signature.signal:
            return "aot", 3  # A signal leaves no time to dump, so level 3 dumps every graph before it runs.
        frames = " ".join(self.signature.frames)
        return (
            "dynamo" if self.stage != "inductor" or "pattern_matcher" in frames or "fx_passes" in frames else "aot",
            2,
        )

    def guesses(self, program: Program, bench: Bench, report: Report, blamed: Collection[Line]) -> Iterator[Program]:
        suspects = named_by(program, report.error.message if report.error else "", blamed)
        if suspects and (values := bench.values(program)):
            yield from near(program, suspects, values)

    def as_seen(self, run: Run, evidence: Evidence) -> dict[str, Any]:
        phase = "backward" if self.backward else "forward"
        if number := self.signature.signal:
            message = signal.strsignal(number) or ""
            return {"error": Error(type=self.signature.type, message=message, signal=number, phase=phase)}
        error = next(
            record.error for record in run.all(Fatal) if signature_of(record.error).type == self.signature.type
        )
        return {"error": Error(type=error.type, message=headline(error.message), phase=phase, traceback=error.text)}


def recall(report: Report) -> Crash | None:
    if (error := (report.repro and report.repro.error) or report.error) is None:
        return None
    signature = Signature(error.type, (), () if error.signal else words(error.message), error.signal)
    return Crash(signature=of_a_kernel(error.message) or signature, knows_frames=False)
