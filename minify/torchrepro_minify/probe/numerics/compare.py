"""Runs a graph's two sides, and then eager's innocent variations for as long as the judge cannot excuse a gap."""

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch

from ...judge.errors import is_out_of_memory
from ...judge.variations import FLOAT64, LAST_PLACE, OTHER_DRAWS, ROUNDING, TIES, Variation
from ...judge.verdict import COARSE_RUNS, FINE_RUNS, Distance, could_hide_a_fault, excuse
from ...wire.differences import Difference
from . import facts
from .gaps import Gap, gap_between
from .perturb import Jitter, SameDraws, in_float64, widened
from .sides import Call, Key, Results
from .undefined import blank_what_is_undefined

_WIDE_ULPS = 16
"""Far enough to tip a tie, and to stand for a worse algorithm in the 32-bit parts of a 16-bit graph."""
_MIRRORED_PAIRS = 3
_OTHER_SEEDS = 4
_AS_BEFORE = 1.5
"""Times an error that rounding explained in an earlier call of the graph, which needs no runs again."""
_ALL_NOISE = 4
"""Times that again, for a result that is only rounding, such as the gradient of a bias before a norm."""
_STEADY_NOISE = 0.05
"""Above it, one call's noise says little of the next one's."""
_TEMPLATES = {
    "value": ("{0}", "output"),
    "tangent": (facts.TANGENT, "output"),
    "mutation": ("{0}", "input"),
    "gradient": ("{0}.grad", "input"),
}
Function = Callable[..., Any]


@dataclass
class Explained:
    """What earlier calls of one graph have shown, which spares later ones the runs."""

    errors: dict[Key, Distance] = field(default_factory=dict)
    """The largest that rounding has explained."""
    noise: dict[Key, Distance] = field(default_factory=dict)
    """How far other 16-bit rounding moved each result when that was last run."""


class _SideError(Exception):
    def __init__(self, cause: Exception) -> None:
        super().__init__(f"{type(cause).__name__}: {cause}")
        self.cause = cause


class EagerError(_SideError):
    """The eager side raised, so there is nothing to compare with."""


class CompiledError(_SideError):
    """The compiled side raised where the eager one did not."""


class Mismatch(NamedTuple):
    difference: Difference
    template: str
    """Its subject, once the operands have names."""
    operands: tuple[facts.Operand, ...]


@dataclass
class Comparison:
    error: float = 0.0
    noise: float = 0.0
    excuses: set[str] = field(default_factory=set)
    mismatches: list[Mismatch] = field(default_factory=list)
    could_hide_a_fault: bool = False


@contextlib.contextmanager
def _unless_it_cannot_run() -> Iterator[None]:
    """Moved values can be out of an op's domain, an index for one.

    A run that lacks only the memory might have excused the difference, so nothing may be concluded without it.
    """
    try:
        yield
    except (RuntimeError, IndexError, ValueError, TypeError) as error:
        if is_out_of_memory(error):
            raise


def _is_as_before(gap: Gap, explained: Explained) -> bool:
    before, noise = explained.errors.get(gap.key), explained.noise.get(gap.key)
    if noise and excuse(replace(gap.seen, has_16_bits=True, runs={ROUNDING: [noise]})):
        return True
    return before is not None and all(
        now <= _AS_BEFORE * then for now, then in zip(gap.seen.compiled, before, strict=True)
    )


class _Inquiry:
    def __init__(self, call: Call, eager: Function, actual: Results, expected: Results, explained: Explained) -> None:
        self._call, self._eager, self._expected = call, eager, expected
        self.gaps = [gap for key, value in expected.items() if (gap := gap_between(key, actual.get(key), value))]
        large = (gap for gap in self.gaps if gap.seen.compiled.overall >= call.least_error)
        self._judged = [gap for gap in large if not _is_as_before(gap, explained)]
        self.has_16_bits = False
        self._first_rounding: Results = {}

    @property
    def suspects(self) -> list[Gap]:
        return [gap for gap in self._judged if not excuse(gap.seen)]

    def _observe(self, variation: Variation, results: Results) -> None:
        for gap in self.suspects:
            gap.observe(variation, results.get(gap.key))

    def against_other_draws(self) -> None:
        for seed in range(1, _OTHER_SEEDS + 1):
            if self._call.is_random and self.suspects:
                self._observe(OTHER_DRAWS, self._call.run(self._eager, seed=seed))

    def against_rounding(self) -> None:
        for number in range(COARSE_RUNS):
            if not self.suspects or (number == FINE_RUNS and not self.has_16_bits):
                return
            seed, ulps = (2 * number, _WIDE_ULPS) if self.has_16_bits else (number, 1)
            with _unless_it_cannot_run():
                results = self._call.run(self._eager, (jitter := Jitter(seed, ulps, rounds_anew=True)).context)
                self.has_16_bits |= jitter.has_met_16_bits
                for gap in self._judged:
                    gap.seen.has_16_bits = self.has_16_bits
                self._observe(ROUNDING, results)
                self._first_rounding = self._first_rounding or results

    def against_float64(self) -> None:
        if self.suspects:
            with _unless_it_cannot_run():
                draws = SameDraws()
                if self._call.is_random:
                    self._call.run(self._eager, draws.recording)
                was_wide = any(getattr(value, "dtype", None) == torch.float64 for value in self._call.arguments)
                self._observe(FLOAT64, self._call.run(self._eager, lambda: in_float64(draws, was_wide), widened))

    def against_ties(self) -> None:
        """In 16 bits, a move that tips a tie is many times the rounding, and would excuse real faults by itself."""
        for pair in range(_MIRRORED_PAIRS):
            with _unless_it_cannot_run():
                seeds = (2 * pair, 2 * pair + 1) if self.suspects else ()
                runs = [self._call.run(self._eager, Jitter(seed, _WIDE_ULPS).context) for seed in seeds]
                for gap in self.suspects:
                    moved = [results.get(gap.key) for results in runs]
                    for value in [gap.without_the_smooth_part(*moved)] if gap.seen.is_coarse else moved:
                        gap.observe(TIES, value)

    def _moved_by_other_draws(self, kind: str | None = None) -> Iterator[Gap]:
        others = self._call.run(self._eager, seed=1)
        gaps = (gap_between(key, others[key], value) for key, value in self._expected.items() if kind in (None, key[0]))
        return filter(None, gaps)

    def drew_alike(self) -> bool:
        """Every value agrees, and other draws would move them. Other draws then explain no wrong gradient."""
        if any(gap.key[0] != "gradient" for gap in self.suspects):
            return False
        return any(not excuse(gap.seen) for gap in self._moved_by_other_draws("value"))

    def draws_matter(self) -> bool:
        """A compiler may drop a draw that nothing uses."""
        return any(self._moved_by_other_draws())

    def causes(self) -> set[str]:
        """Only of the errors that are too large for the last place."""
        found = {cause for gap in self._judged if (cause := excuse(gap.seen))} - {LAST_PLACE}
        smooth = {"half" if self.has_16_bits else "conditioning"} if found & {ROUNDING, FLOAT64} else set()
        return smooth | {cause.name for cause in found - {ROUNDING, FLOAT64}}

    def remember(self, explained: Explained) -> None:
        for gap in self._judged:
            cause, seen = excuse(gap.seen), gap.seen
            is_steady = cause in (ROUNDING, FLOAT64) or (cause is TIES and seen.is_all_noise)
            if seen.last_place and is_steady and seen.compiled.worst < math.inf:
                error = [measure * (_ALL_NOISE if seen.is_all_noise else 1) for measure in seen.compiled]
                explained.errors[gap.key] = Distance(*map(max, error, explained.errors.get(gap.key, error)))
        for gap in self.gaps if self.has_16_bits and not self.suspects else ():
            explained.noise.pop(gap.key, None)
            if (noise := gap.moved_by(self._first_rounding.get(gap.key))).overall < _STEADY_NOISE:
                explained.noise[gap.key] = noise

    def could_hide_a_fault(self) -> bool:
        return any(could_hide_a_fault(gap.seen) for gap in self._judged)


def _mismatch(gap: Gap, difference: Difference, may_be_random: bool) -> Mismatch:
    template, operand = _TEMPLATES[gap.key[0]]
    return Mismatch(replace(difference, may_be_random=may_be_random), template, ((operand, gap.key[1]),))


def _numeric_mismatches(inquiry: _Inquiry, call: Call, backward_draws: bool) -> list[Mismatch]:
    """The two sides are meant to draw alike, but a compiler need not, so other draws are held against them last."""
    found = [(gap, gap.difference()) for gap in inquiry.suspects]
    if found and call.is_random and (backward_draws or not inquiry.drew_alike()):
        inquiry.against_other_draws()
    return [_mismatch(gap, difference, bool(excuse(gap.seen))) for gap, difference in found]


def moved_by_other_draws(call: Call, eager: Function) -> set[facts.Operand]:
    """The outputs whose values, and the inputs whose gradients, another seed moves by more than their last place."""
    inquiry = _Inquiry(call, eager, call.run(eager, seed=1), call.run(eager), Explained())
    return {(_TEMPLATES[gap.key[0]][1], gap.key[1]) for gap in inquiry.suspects}


def compare(
    call: Call, eager: Function, compiled: Function, draws_alike: bool = True, explained: Explained | None = None
) -> Comparison:
    """Unless the sides are known not to draw alike, a gap that other draws would explain is `may_be_random`."""
    ours: facts.Facts = {}
    theirs: facts.Facts = {}
    try:
        expected = call.run(eager, facts=theirs)
    except Exception as error:
        raise EagerError(error) from error
    eager_draws, backward_draws = call.is_random, call.draws_in_backward
    try:
        actual = call.run(compiled, facts=ours)
    except Exception as error:
        raise CompiledError(error) from error
    remembered = explained or Explained()

    def begin() -> _Inquiry:
        inquiry = _Inquiry(call, eager, actual, expected, remembered)
        if not draws_alike:
            inquiry.against_other_draws()
        return inquiry

    inquiry, result = begin(), Comparison()
    if (count := len(inquiry.suspects)) and blank_what_is_undefined(call, eager, actual, expected):
        inquiry = begin()
        result.excuses |= {"undefined"} if len(inquiry.suspects) < count else set()
    inquiry.against_rounding()
    inquiry.against_float64()
    inquiry.against_ties()
    inquiry.remember(remembered)
    suspects = inquiry.suspects
    result.excuses |= inquiry.causes() | ({"rounding"} if inquiry.gaps else set())
    result.could_hide_a_fault = draws_alike and inquiry.could_hide_a_fault()
    sizes = (gap.in_numbers for gap in suspects or inquiry.gaps)
    result.error, result.noise = max(sizes, key=lambda size: size[0] / (size[1] or 1e-300), default=(0, 0))
    broken = facts.disagreements(ours, theirs)
    if facts.DRAWS in broken and eager_draws and not inquiry.draws_matter():
        del broken[facts.DRAWS]
    result.mismatches = _numeric_mismatches(inquiry, call, backward_draws)
    # A missing gradient explains its wrong value, and a wrong value is more telling than any other fact.
    place = sum(gap.key[0] != "gradient" for gap in suspects)
    stated = [Mismatch(Difference(q.aspect, detail, math.inf), q.template, q.operands) for q, detail in broken.items()]
    result.mismatches[place:place] = stated
    return result
