"""What a pass is given."""

import ast
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache, partial

from torchrepro_minify.candidates.source.script import Change, Script
from torchrepro_minify.candidates.source.trace import Trace
from torchrepro_minify.candidates.source.trees import numbered
from torchrepro_minify.search.loop import Search
from torchrepro_minify.search.prober import Evidence

_SHORT = 60
"""Lines up to which a script is taken to be in the order in which people write, with callers last."""
Propose = Callable[[Script, int, ast.AST], Iterable[Change]]


@lru_cache(2)
def nodes_of(script: Script) -> list[ast.AST]:
    """By position. They are shared, and only to be read."""
    return numbered(script.tree())


@dataclass(frozen=True)
class Work:
    search: Search[Script, Evidence]
    trace: Callable[[Script], Trace]
    path: Callable[[Script], frozenset[str]] = lambda _script: frozenset()
    """The lines that lead to its compiled calls, without their indentation."""

    def sweep(self, propose: Propose, is_local: bool = False) -> None:
        """Try the changes that `propose` has for each node: in callers before what they call, and from the end up.

        Taking a call or a later statement away takes all that only it used.
        """
        first = self.search.best
        positions = self.trace(first).counts if is_local and first.text.count("\n") > _SHORT else ()
        ran, owners = [nodes_of(first)[position] for position in positions], _owners(first)
        ranks = {name: rank for rank, name in enumerate(dict.fromkeys(["", *(owners.get(id(n), "") for n in ran)]))}

        def edits(script: Script) -> list[Callable[[], Script | None]]:
            names = _owners(script)

            def order(item: tuple[int, ast.AST]) -> tuple[float, float]:
                return ranks.get(names.get(id(item[1]), ""), len(ranks)) * bool(ran), -getattr(
                    item[1], "end_lineno", math.inf
                )

            nodes = sorted(enumerate(nodes_of(script)), key=order)
            changes = ((i, change) for i, node in nodes for change in propose(script, i, node))
            return [partial(script.edited, i, change, is_local) for i, change in changes]

        self.search.sweep(edits)

    def bind(self, reduce: "Pass") -> Callable[[], None]:
        return partial(reduce, self)


def _owners(script: Script) -> dict[int, str]:
    """The name of the function that each node is in, after its class's."""
    names: dict[int, str] = {}
    for node in nodes_of(script):
        own = names.get(id(node), "")
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            own = f"{own}.{node.name}"
            names |= {id(node): own} if isinstance(node, ast.FunctionDef) else {}
        names.update(dict.fromkeys(map(id, ast.iter_child_nodes(node)), own))
    return names


Pass = Callable[[Work], None]
