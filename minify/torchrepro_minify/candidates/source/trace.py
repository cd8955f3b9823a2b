"""One eager run of a script, which tells the passes what ran and what each expression gave."""

import ast
from collections import Counter
from dataclasses import dataclass, field, replace

from torchrepro_minify.candidates.source.script import Script
from torchrepro_minify.candidates.source.trees import numbered
from torchrepro_minify.search.prober import Prober
from torchrepro_minify.wire.records import Expressions

_NOTED = (ast.Name, ast.Attribute, ast.Call, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Subscript, ast.IfExp)
_NOTED_TOO = (ast.ListComp, ast.DictComp, ast.JoinedStr)


@dataclass(frozen=True)
class Trace:
    values: dict[int, str] = field(default_factory=dict)
    """Source text for the first value of an expression, by its position."""
    counts: dict[int, int] = field(default_factory=dict)
    """How often each statement and expression ran."""
    series: dict[int, list[str]] = field(default_factory=dict)
    """All the values of an expression that ran a few times, where they differ."""

    @property
    def evaluations(self) -> int:
        return sum(self.counts.values())


class _Instrument(ast.NodeTransformer):
    def __init__(self, tree: ast.Module) -> None:
        self._positions = {id(node): position for position, node in enumerate(numbered(tree))}

    def _note(self, node: ast.AST, value: ast.expr) -> ast.Call:
        return ast.Call(ast.Name("_note_", ast.Load()), [ast.Constant(self._positions[id(node)]), value], [])

    def visit(self, node: ast.AST) -> object:
        if isinstance(node, ast.pattern | ast.arg):
            return node
        if isinstance(node, ast.JoinedStr):
            return self._note(node, node)
        if isinstance(node, ast.AnnAssign):
            node.value = node.value and self.visit(node.value)  # type: ignore[assignment]
        else:
            self.generic_visit(node)
        if isinstance(node, ast.stmt) and not (isinstance(node, ast.ImportFrom) and node.module == "__future__"):
            return [ast.Expr(self._note(node, ast.Constant(None))), node]
        is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        return self._note(node, node) if isinstance(node, _NOTED + _NOTED_TOO) and is_read else node


def trace(script: Script, prober: Prober, eager_raises: bool = False) -> Trace:
    """Code that asks whether it is being compiled is run with both answers."""
    tree = script.tree()
    statements = {position for position, node in enumerate(numbered(tree)) if isinstance(node, ast.stmt)}
    text = ast.unparse(ast.fix_missing_locations(_Instrument(tree).generic_visit(tree)))
    plan = replace(prober.control, task="expressions")
    run = prober.eager(text, plan)
    if (found := run.first(Expressions)) is None or not (run.passed or eager_raises):
        return Trace()
    noted, counts = found.values, Counter(found.counts)
    if "compiling" in text and (other := prober.eager(text, replace(plan, as_if_compiling=True)).first(Expressions)):
        noted = {key: own for key, own in (other.values | noted).items() if other.values.get(key, own) == own}
        counts += Counter(other.counts)
    values = {position: own for position, own in noted.items() if own and position not in statements}
    rows = {position: [own, *filter(None, found.later.get(position, ()))] for position, own in values.items()}
    series = {place: row for place, row in rows.items() if len(row) == found.counts.get(place) and len(set(row)) > 1}
    return Trace(values, counts, series)
