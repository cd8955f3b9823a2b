"""Finds the few steps that matter among many, in a number of probes that grows with the logarithm of the many."""

from collections.abc import Callable, Sequence

from torchrepro_minify.candidates.graph.edits import only, without
from torchrepro_minify.candidates.graph.passes.work import Work
from torchrepro_minify.candidates.graph.program import Program

_FEW = 6


def _ops(program: Program) -> list[str]:
    return [step.name for step in program.steps]


def _is_reached(work: Work, candidate: Program) -> bool:
    return candidate == work.best or work.search.attempt(candidate)


def halve(work: Work) -> None:
    """Keep the first, the last or the middle half. Unlike in a bisection, each probe is cheaper than the last."""
    while work.best.ops > 2 * _FEW:
        program, values, names = work.best, work.values, _ops(work.best)
        half, quarter = (len(names) + 1) // 2, len(names) // 4
        windows = (names[:half], names[-half:], names[quarter : quarter + half])
        if work.search.first(only(program, set(window), values) for window in windows) is None:
            return


def _fewest(count: int, is_enough: Callable[[int], bool]) -> int:
    """The least number that is enough, given that `count` is."""
    low, high = 0, count
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high


def cut_tail(work: Work) -> None:
    """Return an earlier value."""
    program, values, names = work.best, work.values, _ops(work.best)
    _fewest(len(names), lambda count: _is_reached(work, only(program, set(names[:count]), values)))


def keep_needed_steps(work: Work) -> None:
    """From the head on, bisect for the next step that must stay, and remove all between it and the one before."""
    needed = set(_ops(work.best)[-1:])
    while undecided := [name for name in _ops(work.best) if name not in needed]:
        if _remove(work, work.best, undecided) or len(undecided) <= _FEW:
            return
        program = work.best
        staying = _fewest(len(undecided), lambda count: _remove(work, program, undecided[:-count]))  # noqa: B023
        needed.add(undecided[-staying])
        if len(needed) > 2 * _FEW:  # The fault needs most of what is left, so bisecting no longer pays.
            return


def _remove(work: Work, program: Program, names: Sequence[str]) -> bool:
    values = work.record(program) or [{} for _ in program.calls]
    return _is_reached(work, without(program, set(names), values, bypass=True))
