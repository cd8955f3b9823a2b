"""What a pass is given."""

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache, partial

from torchrepro_minify.candidates.source.script import Change, Script
from torchrepro_minify.candidates.source.trace import Trace
from torchrepro_minify.candidates.source.trees import numbered
from torchrepro_minify.search.loop import Search
from torchrepro_minify.search.prober import Evidence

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
        """Try the changes that `propose` has for each node, from the end of the file up.

        Callers stand after what they call, and taking a call away takes all that only it used.
        """

        def edits(script: Script) -> list[Callable[[], Script | None]]:
            nodes = sorted(enumerate(nodes_of(script)), key=_from_the_end)
            changes = ((i, change) for i, node in nodes for change in propose(script, i, node))
            return [partial(script.edited, i, change, is_local) for i, change in changes]

        self.search.sweep(edits)

    def bind(self, reduce: "Pass") -> Callable[[], None]:
        return partial(reduce, self)


def _from_the_end(numbered_node: tuple[int, ast.AST]) -> float:
    return -getattr(numbered_node[1], "end_lineno", float("inf"))


Pass = Callable[[Work], None]
