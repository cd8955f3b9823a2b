"""Lays the minified graph out in rows, inputs at the top, with no edge passing behind a box."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

from torchrepro_minify.contract.report import GraphNode
from torchrepro_minify.draft.text import one_line

MAX_NODES = 60
BOX_HEIGHT = 44
_ROW = 74
_GAP = 18
_CHARACTER = 7.9  # the width of a monospaced character at the stylesheet's size
_MARGIN = 2


@dataclass(eq=False)
class Box:
    """A node, or with no `node` the lane that a long edge takes through a row. `x` is the centre."""

    row: int
    node: GraphNode | None = None
    above: list["Box"] = field(default_factory=list)
    x: float = 0

    @property
    def y(self) -> float:
        return _MARGIN + self.row * _ROW

    @property
    def kind(self) -> str:
        return self.node.op if self.node and self.node.op in ("input", "output") else "op"

    @property
    def label(self) -> str:
        if self.node is None:
            return ""
        return one_line(self.node.name if self.kind == "input" else self.node.op, 34)

    @property
    def detail(self) -> str:
        return one_line(self.node.type, 36) if self.node else ""

    @property
    def width(self) -> float:
        return round(max(len(self.label), len(self.detail) * 0.86, 5) * _CHARACTER + 24) if self.node else 2


@dataclass(frozen=True)
class Drawing:
    width: float
    height: float
    boxes: list[Box]
    edges: list[str]


def draw_graph(nodes: Sequence[GraphNode]) -> Drawing | None:
    """`nodes` are in the order in which they run. A graph too large to read is not drawn."""
    if not 0 < len(nodes) <= MAX_NODES:
        return None
    boxes, links = _rows(nodes)
    routes = [_route(source, target) for source, target in links]
    everything = [*boxes, *(lane for route in routes for lane in route[1:-1])]
    for row in range(max(box.row for box in boxes) + 1):
        _place([box for box in everything if box.row == row])
    left = min(box.x - box.width / 2 for box in everything)
    for box in everything:
        box.x = round(box.x + _MARGIN - left, 1)
    width = max(box.x + box.width / 2 for box in everything) + _MARGIN
    height = max(box.y for box in boxes) + BOX_HEIGHT + _MARGIN
    return Drawing(width, height, boxes, [_path(route) for route in routes])


def _rows(nodes: Sequence[GraphNode]) -> tuple[list[Box], list[tuple[Box, Box]]]:
    named: dict[str, Box] = {}
    boxes, links = [], []
    for node in nodes:
        sources = [named[name] for name in dict.fromkeys(node.inputs) if name in named]
        box = named[node.name] = Box(max((source.row + 1 for source in sources), default=0), node)
        boxes.append(box)
        links += [(source, box) for source in sources]
    # An input sits just above its first use; otherwise every weight would crowd the top row.
    for box in boxes:
        if box.row == 0:
            box.row = min((target.row - 1 for source, target in links if source is box), default=0)
    return boxes, links


def _route(source: Box, target: Box) -> list[Box]:
    route = [source, *(Box(row) for row in range(source.row + 1, target.row)), target]
    for upper, lower in pairwise(route):
        lower.above.append(upper)
    return route


def _place(row: list[Box]) -> None:
    """Put each box under its sources, push overlapping ones apart, then share the push between both sides."""
    wanted = {box: fmean(source.x for source in box.above) for box in row if box.above}
    edge = float("-inf") if wanted else 0.0
    for box in [*sorted(wanted, key=wanted.__getitem__), *(box for box in row if box not in wanted)]:
        box.x = max(wanted.get(box, edge), edge + box.width / 2)
        edge = box.x + box.width / 2 + _GAP
    push = fmean(box.x - x for box, x in wanted.items()) if wanted else 0
    for box in row:
        box.x -= push


def _path(route: list[Box]) -> str:
    path = f"M{route[0].x} {route[0].y + BOX_HEIGHT}"
    for upper, lower in pairwise(route):
        # Edges arrive side by side, in the order of their sources, so that no arrowhead hides another.
        order = sorted(lower.above, key=lambda box: box.x).index(upper)
        x = round(lower.x + (order - (len(lower.above) - 1) / 2) * min(16, lower.width / len(lower.above)), 1)
        middle = lower.y - (_ROW - BOX_HEIGHT) / 2
        path += f"C{upper.x} {middle} {x} {middle - 6} {x} {lower.y - 6}"
        path += f"V{lower.y - 1 if lower.node else lower.y + BOX_HEIGHT}"
    return path
