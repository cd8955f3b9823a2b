"""What a run computed and printed, under keys that another run of the script shares, and the gaps between two runs."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple

from torchrepro_minify.judge.variations import Variation
from torchrepro_minify.judge.verdict import Distance, Observations, excuse
from torchrepro_minify.runtime.places import torch_file
from torchrepro_minify.runtime.run import Process, Run
from torchrepro_minify.wire.differences import PRINTED, RAISED, RANDOM, RESULT, Aspect, Difference, Site
from torchrepro_minify.wire.records import Digest, Printed

_FLOOR = 1e-3
"""What the sums of a sample can be trusted to."""
_HALF_FLOOR = 3e-2
"""The same for a tensor of 16 bits."""
_NUMBER = re.compile(r"(?<![\w.])[-+]?(?:\d+\.\d*|\.\d+|\d+(?=e[-+]?\d))(?:e[-+]?\d{1,3})?")
_INCIDENTAL = re.compile(
    r",?\s*grad_fn=<[^>]*>|0x[0-9a-f]+|\d+:\d\d(:\d\d)?([.,]\d+)?|(Optimized|Compiled)\w*|_orig_mod\.?|/tmp/\S+|\s+"
)
ABSENT: Any = object()
Key = tuple[object, ...]


class _Digits(NamedTuple):
    value: float
    unit: float
    """Of the last digit that was printed."""

    def __repr__(self) -> str:
        return f"{self.value:g}"


@dataclass(frozen=True)
class _Event:
    call: int
    kind: str
    site: Site
    before: dict[str, Any]
    changed: dict[str, Any]

    def after(self, path: str) -> Any:
        return self.changed.get(path, self.before.get(path, ABSENT))


def _printed(record: Printed) -> _Event:
    # A hexadecimal id can read as 3e999, whose unit `float` takes as infinite where a power would overflow.
    numbers = [
        _Digits(float(text), float(f"1e{Decimal(text).as_tuple().exponent}")) for text in _NUMBER.findall(record.text)
    ]
    words = _NUMBER.sub("#", _INCIDENTAL.sub(" ", record.text)).split()
    parts = {f"{PRINTED} {position}": number for position, number in enumerate(numbers[:200])}
    return _Event(record.call, "print", record.site, {}, {PRINTED: "".join(words)[:2000], **parts})


def _as_it_ran(site: Site) -> int:
    return site.line


def _events(process: Process, line_of: Callable[[Site], int]) -> Iterator[tuple[Key, _Event]]:
    counts: Counter[Key] = Counter()
    printed = [record for record in process.all(Printed) if not torch_file(record.site.file)]
    records: list[Digest | Printed] = [*process.all(Digest), *printed]
    for record in sorted(records, key=lambda record: record.time):
        if isinstance(record, Printed):
            event = _printed(record)
        else:
            event = _Event(record.call, record.event, record.site, record.before, record.changed)
        key = (process.name, event.kind, event.call, line_of(event.site) if event.kind == "print" else 0)
        counts[key] += 1
        if event.kind == "end":
            event.changed[f"{PRINTED} at"] = f"from lines {sorted({line_of(record.site) for record in printed})}"
        yield (process.name, "end") if event.kind == "end" else (*key, counts[key]), event


def distance(expected: Any, actual: Any) -> float:
    """Relative to what is expected, and infinite for things of different kinds."""
    if isinstance(expected, _Digits) and isinstance(actual, _Digits):
        gap = abs(expected.value - actual.value)
        return gap / max(abs(expected.value), 1e-30) if gap > 1.5 * max(expected.unit, actual.unit) else 0.0
    if isinstance(expected, list) and isinstance(actual, list) and expected[0] == actual[0]:
        gap = max(abs(a - b) for a, b in zip(expected[1:], actual[1:], strict=True))
        is_exact = "float" not in expected[0] and "complex" not in expected[0]
        return (math.inf if is_exact else gap / max(expected[1], 1e-30)) if gap else 0.0
    if isinstance(expected, float) and isinstance(actual, float):
        if math.isfinite(expected - actual):
            return abs(expected - actual) / max(abs(expected), 1e-30)
        return 0.0 if repr(expected) == repr(actual) else math.inf
    return 0.0 if expected == actual else math.inf


def _aspect(event: _Event, path: str, expected: Any, actual: Any) -> Aspect:
    if path == RAISED:
        return "error"
    if path.startswith("type("):
        return "type"
    if path.endswith(".requires_grad") or (path.endswith(".grad") and event.kind == "backward"):
        return "gradient"
    if isinstance(expected, list) and isinstance(actual, list) and expected[0] != actual[0]:
        return "dtype" if expected[0].split()[0] != actual[0].split()[0] else "shape"
    if RESULT in path or (event.kind == "end" and isinstance(expected, list)):
        return "value"
    return "mutation" if isinstance(expected, list) else "state"


@dataclass(frozen=True)
class Departure:
    key: Key
    path: str
    event: _Event
    expected: Any
    actual: Any
    error: float
    drift: float
    """How far apart the runs went into the call. Infinite where that is not known."""

    @property
    def is_tensor(self) -> bool:
        return isinstance(self.expected, list) and isinstance(self.actual, list)

    def observed(self, runs: Mapping[Variation, Sequence[Distance]]) -> Observations:
        floor = _HALF_FLOOR if self.is_tensor and "float16" in self.expected[0] else _FLOOR
        return Observations(Distance(self.error, 0), resolution=floor, runs=runs)

    def _detail(self) -> str:
        subject = "what it prints" if self.path.startswith(PRINTED) else self.path.replace(RESULT, "the result")
        if self.path == RAISED:
            return f"it raises {self.actual or 'nothing'}, while eager raises {self.expected or 'nothing'}"
        if self.is_tensor and self.expected[0] == self.actual[0]:
            is_telling = abs(self.actual[2] - self.expected[2]) > _FLOOR * self.expected[1]
            sums = f" (they sum to {self.actual[2]:.6g} instead of {self.expected[2]:.6g})" if is_telling else ""
            return f"{subject} has other values{sums}"
        actual, expected = (
            side[0] if isinstance(side, list) else repr(side)[:100] for side in (self.actual, self.expected)
        )
        return f"{subject} is {actual} instead of {expected}"

    @property
    def difference(self) -> Difference:
        subject = PRINTED if self.path.startswith(PRINTED) else self.path
        if not self.is_tensor and list in (type(self.expected), type(self.actual)):
            subject = f"isinstance({subject}, torch.Tensor)"
        aspect = _aspect(self.event, self.path, self.expected, self.actual)
        found = Difference(
            aspect, self._detail(), math.inf, 0, self.event.call, subject, self.event.site, self.is_tensor
        )
        return replace(found, eager_raises=self.expected or "nothing") if aspect == "error" else found


class Story:
    def __init__(self, run: Run, line_of: Callable[[Site], int] = _as_it_ran) -> None:
        """`line_of` is for a run of a patched script, whose lines have moved."""
        self.run, callers = run, [process for process in run.processes if process.name]
        self._events = {key: event for process in callers for key, event in _events(process, line_of)}

    def spread(self, gap: Departure) -> float | None:
        """How far this run is from what was expected there. None if it was ended before it got that far."""
        value = event.after(gap.path) if (event := self._events.get(gap.key)) else ABSENT
        return None if value is ABSENT and self.run.ending != "exit" else distance(gap.expected, value)

    def parts_from(self, other: "Story") -> int | None:
        """The first call after which the two draw other random numbers."""
        shared = ((event, other._events[key]) for key, event in self._events.items() if key in other._events)
        return next((ours.call for ours, theirs in shared if ours.after(RANDOM) != theirs.after(RANDOM)), None)

    def gaps(self, other: "Story") -> Iterator[Departure]:
        """Every value that `other` has otherwise, in order, for as long as both draw the same random numbers."""
        for key, ours in self._events.items():
            if (theirs := other._events.get(key)) is None:
                continue
            if ours.after(RANDOM) != theirs.after(RANDOM):
                return
            going_in = {p: distance(v, theirs.before[p]) for p, v in ours.before.items() if p in theirs.before}
            drift = max((d for p, d in going_in.items() if isinstance(ours.before[p], list)), default=0.0)
            for path in ours.changed | theirs.changed:
                expected, actual = ours.after(path), theirs.after(path)
                if ABSENT not in (expected, actual) and (error := distance(expected, actual)):
                    own = max(drift, going_in.get(path, 0) if RESULT not in path else 0) if ours.before else math.inf
                    yield Departure(key, path, theirs, expected, actual, error, own)


def unexcused(
    gaps: Iterable[Departure],
    variations: Iterable[tuple[Variation, Callable[[], Run]]] = (),
    line_of: Callable[[Site], int] = _as_it_ran,
) -> list[Departure]:
    """A variation's run is made only while a gap is left. One that ended before a gap leaves that in doubt."""
    left: list[tuple[Departure, dict[Variation, list[Distance]]]] = [
        (g, {}) for g in gaps if not excuse(g.observed({}))
    ]
    for variation, run in variations:
        if not left:
            break
        story = Story(run(), line_of)
        for gap, seen in left:
            spread = story.spread(gap)
            seen.setdefault(variation, []).append(Distance(math.inf if spread is None else spread, 0))
        left = [(gap, seen) for gap, seen in left if not excuse(gap.observed(seen))]
    return [gap for gap, _ in left]


def most_telling_first(gaps: list[Departure]) -> list[Departure]:
    """Of the earliest event."""
    first = [gap for gap in gaps if gap.key == gaps[0].key]
    return sorted(first, key=lambda gap: (gap.path != RAISED, RESULT not in gap.path, -min(gap.error, 1)))
