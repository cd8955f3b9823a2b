"""What a pass is given."""

import ast
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from torchrepro_minify.candidates.source.script import Script
from torchrepro_minify.candidates.source.trace import Trace
from torchrepro_minify.search.loop import Search
from torchrepro_minify.search.prober import Evidence

Change = Callable[[ast.Module, Any], object]
"""Edits a node of a fresh tree in place, and returns something false to decline."""


@dataclass(frozen=True)
class Work:
    search: Search[Script, Evidence]
    trace: Callable[[Script], Trace]

    def sweep(self, propose: Callable[[Script, int, ast.AST], Iterable[Change]]) -> None:
        """Try the changes that `propose` has for each node, from the end of the file up.

        Callers stand after what they call, and taking a call away takes all that only it used.
        """

        def edits(script: Script) -> list[Callable[[], Script | None]]:
            nodes = sorted(
                enumerate(ast.walk(script.tree())), key=lambda pair: -getattr(pair[1], "end_lineno", math.inf)
            )
            return [partial(script.edited, i, change) for i, node in nodes for change in propose(script, i, node)]

        self.search.sweep(edits)

    def bind(self, reduce: "Pass") -> Callable[[], None]:
        return partial(reduce, self)


Pass = Callable[[Work], None]
