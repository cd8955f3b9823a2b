"""Finds the loop that a graph is mostly made of. Dynamo unrolls it, and only the source can say it in a few lines."""

from collections import Counter

from torchrepro_minify.runtime.places import Line
from torchrepro_minify.wire.graphs import StoredGraph

_MIN_STEPS, _MAX_LINES, _MIN_STEPS_A_LINE = 24, 4, 8


def _busy_lines(graph: StoredGraph) -> dict[tuple[Line, ...], int]:
    """The steps of each, busiest first. Empty unless a few lines make half of a long graph."""
    origins = Counter(step.origin for step in graph.steps if step.counts and step.origin)
    busy = {origin: count for origin, count in origins.most_common(_MAX_LINES) if count >= _MIN_STEPS_A_LINE}
    return busy if sum(busy.values()) >= max(_MIN_STEPS, origins.total() / 2) else {}


def unrolled_at(graph: StoredGraph) -> tuple[Line, ...]:
    """The frames of its busiest line, outermost first."""
    return next(iter(_busy_lines(graph)), ())


def unrolled_ops(graph: StoredGraph) -> int:
    return sum(_busy_lines(graph).values())
