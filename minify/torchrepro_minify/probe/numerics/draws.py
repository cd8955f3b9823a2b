"""Holds the compiler's own generator against eager's, by statistics of what a graph returns under many seeds."""

import itertools
import statistics
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...judge.draws import SEEDS, tolerance
from ...wire.differences import Difference
from ..internals.graphs import is_plain_tensor
from .compare import Comparison, EagerError, Function, Mismatch
from .sides import Call

_FEWEST_ELEMENTS = 64
"""Fewer can come out the same under every seed by chance."""


class _Statistic(NamedTuple):
    subject: str
    template: str
    outputs: tuple[int, ...]


def _statistics(outputs: dict[int, Any]) -> Iterator[_Statistic]:
    """Rate, range, and independence across elements, ops and calls."""
    for position, value in outputs.items():
        own = (position,)
        yield _Statistic("the mean of its random result", "{0}.double().mean()", own)
        yield _Statistic("the spread of its random result", "{0}.double().std()", own)
        for dim in (dim for dim, size in enumerate(value.shape) if 1 < size < value.numel()):
            yield _Statistic(f"the spread of its means along dimension {dim}", f"{{0}}.double().mean({dim}).std()", own)
        yield _Statistic("the step between its neighbours", "{0}.double().flatten().diff().abs().mean()", own)
        yield _Statistic("its change from call to call", "({0}.double() - {again}.double()).abs().mean()", own)
    for left, right in itertools.pairwise(outputs):
        if outputs[left].shape == outputs[right].shape:
            yield _Statistic("the gap between two draws", "({0}.double() - {1}.double()).abs().mean()", (left, right))


def _outputs(call: Call, function: Function, seed: int) -> dict[int, Any]:
    values = {position: value for (kind, position), value in call.run(function, seed=seed).items() if kind == "value"}
    return {
        position: value
        for position, value in values.items()
        if is_plain_tensor(value) and value.numel() >= _FEWEST_ELEMENTS and not value.is_complex()
    }


def _samples(call: Call, function: Function, asked: list[_Statistic]) -> list[list[float]]:
    """For each statistic, its value under each seed. It is computed by the very text that a repro would hold."""
    texts = (s.template.format(*(f"out[{i}]" for i in s.outputs), again=f"before[{s.outputs[0]}]") for s in asked)
    codes = [compile(text, "<statistic>", "eval") for text in texts]
    rows, latest = [], _outputs(call, function, SEEDS)
    for seed in range(SEEDS):
        names = {"before": latest, "out": (latest := _outputs(call, function, seed))}
        rows.append([float(eval(code, names)) for code in codes])
    return [list(column) for column in zip(*rows, strict=True)]


def compare_draws(call: Call, eager: Function, compiled: Function) -> Comparison:
    try:
        asked = list(_statistics(_outputs(call, eager, 0)))
        theirs = _samples(call, eager, asked) if asked else []
    except Exception as error:
        raise EagerError(error) from error
    result = Comparison(excuses={"random"} if asked else set())
    for statistic, ours, expected in zip(asked, _samples(call, compiled, asked) if asked else [], theirs, strict=True):
        if (within := tolerance(ours, expected)) is not None:
            found, wanted = sum(ours) / SEEDS, statistics.fmean(expected)
            detail = f"{statistic.subject} is {found:.3g} instead of {wanted:.3g}"
            check = f", rtol=0, atol={within:.2g}"
            said = Difference("value", detail, 2 * within, statistics.stdev(expected), is_tensor=True, tolerance=check)
            result.mismatches.append(
                Mismatch(said, statistic.template, tuple(("output", i) for i in statistic.outputs))
            )
    return result
