"""A function keeps recompiling, or hits the recompile limit."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from torchrepro_minify.contract.report import Recompile, Report
from torchrepro_minify.diagnose.finding import Failure, Finding, Setup, calls_up_to
from torchrepro_minify.runtime.places import innermost, spoken
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.runtime.run import Process, Record

_DEFAULT_LIMIT = 8
_SAME_GUARD = 4
"""Recompiles for one guard that count as a fault, if they go on into the last quarter of the calls."""
_GUARD_LINE = re.compile(r"# (\S+\.py):(\d+) in ")


@dataclass(frozen=True)
class Storm:
    frames: list[Record]
    guard: str
    kind: tuple[str, ...]


def _guard(reason: str) -> str:
    return re.sub(r"^\S+: ", "", reason.strip().splitlines()[0]).partition("  #")[0].strip()


def guard_kind(guard: str) -> tuple[str, ...]:
    """What a guard tests, without what it tests it on."""
    tests = re.findall(r"___\w+|==|!=|<=|>=|\blen\b|\w+ mismatch|GLOBAL_STATE|\bis\b", guard)
    return tuple(sorted(set(tests)))


def find_storm(process: Process, limit: int = _DEFAULT_LIMIT) -> Storm | None:
    by_code: dict[int, list[Record]] = defaultdict(list)
    for record in process.all("frame"):
        by_code[record["code"]].append(record)
    for frames in sorted(by_code.values(), key=len, reverse=True):
        guards = [_guard(frame["guards"][0]) for frame in frames if frame.get("guards")]
        if not guards:
            continue
        commonest, count = Counter(re.sub(r"-?\d[\d.e+-]*", "N", guard) for guard in guards).most_common(1)[0]
        keeps_on = count >= _SAME_GUARD and frames[-1]["call"] >= 0.75 * process.position.call
        if keeps_on or len(frames) > limit or frames[-1].get("hit_limit"):
            guard = next(g for g in reversed(guards) if re.sub(r"-?\d[\d.e+-]*", "N", g) == commonest)
            return Storm(frames, guard, guard_kind(guard))
    return None


def examine(runs: Runs) -> Finding | None:
    process = runs.compiled.lead
    if (storm := find_storm(process)) is None:
        return None
    last = storm.frames[-1]
    hit_limit = bool(last.get("hit_limit"))
    count, seconds = len(storm.frames) - hit_limit, sum(frame["seconds"] for frame in storm.frames[1:])
    # Dynamo prints a path without its first part, which the end of the project's own path restores.
    named = _GUARD_LINE.findall(last["guards"][0]) if last.get("guards") else []
    lines = [
        (str(path), int(line)) for file, line in named for path in runs.project.sources if str(path).endswith(file)
    ]
    location = innermost(runs.project, lines[:1], [(last["file"], last["line"])])
    ending = ", then hit the recompile limit and ran in eager" if hit_limit else ""
    report = Report(
        verdict="recompile",
        blame="torch",
        summary=f"`{last['function']}` was compiled {count} times{ending}, losing {seconds:.1f} s: "
        f"the guard `{storm.guard}`{spoken(location)} keeps failing.",
        location=location,
        recompile=Recompile(
            function=last["function"], guard=storm.guard, count=count, seconds=round(seconds, 2), hit_limit=hit_limit
        ),
    )
    failure = Failure("recompile", "dynamo", guard=storm.kind, limit=min(_DEFAULT_LIMIT, len(storm.frames) - 1))
    call = last["call"]
    stack = [(last["file"], last["line"])]
    return Finding(report, failure, call, Setup.at(process, call), stack=stack, calls=calls_up_to(process, call, 12))
