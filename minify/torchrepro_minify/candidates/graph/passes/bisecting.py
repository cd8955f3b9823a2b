"""Finds the few steps that matter among many, in a number of probes that grows with the logarithm of the many."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial

from torchrepro_minify.candidates.graph.edits import only, without
from torchrepro_minify.candidates.graph.passes.work import Work
from torchrepro_minify.candidates.graph.program import Program, Values
from torchrepro_minify.search.loop import midpoints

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


def _fewest(work: Work, count: int, keeping: Callable[[int], Program]) -> int:
    """The least number that is enough, given that `count` is. The search is shown the way that misses would take."""
    low, high = 0, count
    while high - low > 1:
        way = [low, *midpoints(low, high)]
        untried = list(itertools.takewhile(lambda candidate: candidate != work.best, map(keeping, way[1:])))
        found = work.search.first(untried)
        misses = len(untried) if found is None else found
        low, high = way[misses], [*way, high][misses + 1]
    return high


def cut_tail(work: Work) -> None:
    """Return an earlier value."""
    program, values, names = work.best, work.values, _ops(work.best)
    _fewest(work, len(names), lambda count: only(program, set(names[:count]), values))


def keep_needed_steps(work: Work) -> None:
    """From the head on, bisect for the next step that must stay, and remove all between it and the one before."""
    needed = set(_ops(work.best)[-1:])
    while undecided := [name for name in _ops(work.best) if name not in needed]:
        keeping = partial(_keeping_the_last, work.best, work.values, undecided)
        if _is_reached(work, keeping(0)) or len(undecided) <= _FEW:
            return
        needed.add(undecided[-_fewest(work, len(undecided), keeping)])
        if len(needed) > 2 * _FEW:  # The fault needs most of what is left, so bisecting no longer pays.
            return


def _keeping_the_last(program: Program, values: Values, names: Sequence[str], count: int) -> Program:
    return without(program, set(names[: len(names) - count]), values, bypass=True)
