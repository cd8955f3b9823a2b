"""A function keeps recompiling, or hits the recompile limit."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from torchrepro_minify.candidates.setup import Setup
from torchrepro_minify.candidates.sketch import Sketch
from torchrepro_minify.contract.report import Location, Recompile, Report
from torchrepro_minify.runtime.places import innermost, lines_of, spoken
from torchrepro_minify.runtime.run import Process, Run
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.search.prober import Evidence
from torchrepro_minify.symptoms.failure import Failure
from torchrepro_minify.symptoms.finding import Finding, calls_up_to
from torchrepro_minify.symptoms.fingerprint import hashed
from torchrepro_minify.symptoms.symptom import Answer, Clear, Symptom
from torchrepro_minify.wire.records import Compilation, Fatal
from torchrepro_minify.wire.sightings import Sighting

_DEFAULT_LIMIT = 8
_SAME_GUARD = 4
"""Recompiles for one guard that count as a fault, if they go on into the last quarter of the calls."""
_SPARE_CALLS = 2
"""After the one that hit the limit, for a candidate that compiles once less for other reasons."""
_ATTRIBUTE = re.compile(r"""(?:\.|\[')([^\W\d]\w*)(?:'\])? [=!<>]=?""")
_LAST_REASON = re.compile(r"last reason: (.+)")
_OWN_LIMIT = re.compile(r"(?m)^(\s*)\S*(recompile_limit|cache_size_limit) = .*$")
_GUARD_LINE = re.compile(r"# (\S+\.py):(\d+) in ")


@dataclass(frozen=True)
class Storm:
    frames: list[Compilation]
    guard: str


def _guard(reason: str) -> str:
    return re.sub(r"^\S+: ", "", reason.strip().splitlines()[0]).partition("  #")[0].strip()


def guard_kind(guard: str) -> tuple[str, ...]:
    """What a guard tests, without what it tests it on."""
    tests = re.findall(r"___\w+|==|!=|<=|>=|\blen\b|\w+ mismatch|GLOBAL_STATE|\bis\b", guard)
    return tuple(sorted(set(tests)))


@dataclass(frozen=True, kw_only=True)
class Recompiling(Failure):
    kind = "recompile"
    needs_the_loop = True
    guard: tuple[str, ...] = ()
    limit: float = _DEFAULT_LIMIT

    def same(self, run: Run) -> bool:
        fatal, reasons = run.first(Fatal), _LAST_REASON.findall(run.output)
        hit_limit = fatal is not None and any(base.endswith(".FailOnRecompileLimitHit") for base in fatal.error.bases)
        return hit_limit and any(guard_kind(_guard(reason)) == self.guard for reason in reasons[-1:])

    def text(self, sketch: Sketch, evidence: Evidence) -> str:
        limit = [f"torch._dynamo.config.recompile_limit = {self.limit:g}"] if self.limit != _DEFAULT_LIMIT else []
        return sketch.plain([*limit, "torch._dynamo.config.fail_on_recompile_limit_hit = True"])

    def cleared(self, script: str) -> str:
        return _OWN_LIMIT.sub(r"\1pass", script)

    def fingerprint(self, ops: Sequence[str]) -> str:
        return hashed(self.kind, guard=self.guard)

    def heading(self, evidence: Evidence) -> str:
        return "this is compiled again and again"


def _storm(process: Process) -> Storm | None:
    by_code: dict[int, list[Compilation]] = defaultdict(list)
    for record in process.all(Compilation):
        by_code[record.code].append(record)
    for frames in sorted(by_code.values(), key=len, reverse=True):
        guards = [_guard(frame.guards[0]) for frame in frames if frame.guards]
        if not guards:
            continue
        commonest, count = Counter(re.sub(r"-?\d[\d.e+-]*", "N", guard) for guard in guards).most_common(1)[0]
        keeps_on = count >= _SAME_GUARD and frames[-1].call >= 0.75 * process.position.call
        if keeps_on or len(frames) > _DEFAULT_LIMIT or frames[-1].hit_limit:
            guard = next(g for g in reversed(guards) if re.sub(r"-?\d[\d.e+-]*", "N", g) == commonest)
            return Storm(frames, guard)
    return None


def _report(found: Recompile, location: Location | None) -> Report:
    ending = ", then hit the recompile limit and ran in eager" if found.hit_limit else ""
    summary = (
        f"`{found.function}` was compiled {found.count} times{ending}, losing {found.seconds:.1f} s: "
        f"the guard `{found.guard}`{spoken(location)} keeps failing."
    )
    return Report(verdict="recompile", blame="torch", summary=summary, location=location, recompile=found)


def _sighted(sighting: Sighting, _has_graph: bool) -> Finding | None:
    """The first call is not among those that were lifted, and a replay may make a size dynamic sooner."""
    if not sighting.guard:
        return None
    guard, calls = _guard(sighting.guard), len(sighting.lift.calls) if sighting.lift else _DEFAULT_LIMIT
    found = Recompile(
        function=sighting.function,
        guard=guard,
        count=sighting.compilations,
        seconds=round(sighting.seconds, 2),
        hit_limit=False,
    )
    return Finding(_report(found, None), Recompiling(stage="dynamo", guard=guard_kind(guard), limit=max(1, calls - 3)))


def examine(runs: Runs) -> Answer:
    process = runs.compiled.lead if _storm(runs.compiled.lead) else runs.furthest.lead
    if (storm := _storm(process)) is None:
        return Clear()
    last = storm.frames[-1]
    hit_limit = last.hit_limit
    count, seconds = len(storm.frames) - hit_limit, sum(frame.seconds for frame in storm.frames[1:])
    # Dynamo prints a path without its first part, which the end of the project's own path restores.
    named = _GUARD_LINE.findall(last.guards[0]) if last.guards else []
    lines = [
        (str(path), int(line)) for file, line in named for path in runs.project.sources if str(path).endswith(file)
    ]
    location = innermost(runs.project, lines[:1], [(last.file, last.line)])
    found = Recompile(
        function=last.function, guard=storm.guard, count=count, seconds=round(seconds, 2), hit_limit=hit_limit
    )
    report = _report(found, location)
    failure = Recompiling(
        stage="dynamo", guard=guard_kind(storm.guard), limit=min(_DEFAULT_LIMIT, len(storm.frames) - 1)
    )
    call = last.call
    stack, named = [*lines_of(last.callers), (last.file, last.line)], _ATTRIBUTE.findall(storm.guard)
    calls = sorted({*calls_up_to(process, call, 12), *range(call, min(process.position.call, call + _SPARE_CALLS) + 1)})
    return Finding(report, failure, call, Setup.at(process, call), stack=stack, calls=calls, named="".join(named[-1:]))


def _recall(report: Report) -> Failure | None:
    return Recompiling(guard=guard_kind(report.recompile.guard)) if report.recompile else None


SYMPTOM = Symptom("recompile", examine, (Recompiling,), _recall, sighted=_sighted, shows_in_any_run=True)
