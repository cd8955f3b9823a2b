"""A candidate of the source route: a whole Python file."""

import ast
import builtins
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from torchrepro_minify.candidates.source.parts import Part, part_of, parts_from
from torchrepro_minify.candidates.source.trees import numbered
from torchrepro_minify.candidates.text import bound_names, missing_imports
from torchrepro_minify.contract.parsing import parse
from torchrepro_minify.search.edits import Edit, edit_between, merged_lines

Change = Callable[[ast.Module, Any], object]
"""Edits a node of a fresh tree in place, and returns something false to decline."""
_ALWAYS_BOUND = frozenset({*vars(builtins), "__file__", "__class__"})
IMPORTS = (ast.Import, ast.ImportFrom)
_SET_APART = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class _Untouched(ast.stmt):
    """Stands for a top-level statement that an edit does not look into."""

    part: Part


def _standing_for(part: Part) -> ast.stmt:
    node = _Untouched()
    node.part = part
    return node


@dataclass(frozen=True)
class Script:
    text: str
    """As `ast.unparse` prints it, so that equal programs have equal texts."""

    def tree(self) -> ast.Module:
        """A new one each time, which the caller may change."""
        return parse(self.text)

    @cached_property
    def parts(self) -> Sequence[Part]:
        return [part_of(ast.unparse(statement)) for statement in self.tree().body]

    @cached_property
    def size(self) -> tuple[float, ...]:
        return sum(part.weight for part in self.parts), sum(part.numbers for part in self.parts), len(self.text)

    def _all(self, names: Callable[[Part], frozenset[str]]) -> frozenset[str]:
        return frozenset().union(*map(names, self.parts))

    @cached_property
    def undefined(self) -> frozenset[str]:
        """Globals that nothing binds, and attributes of `self` that nothing makes."""
        members = self._all(lambda part: part.own_members) - self._all(lambda part: part.members)
        names = self._all(lambda part: part.needs) - self._all(lambda part: part.binds) - _ALWAYS_BOUND
        return names | {f"self.{name}" for name in members}

    def _opened_at(self, position: int) -> tuple[ast.Module, ast.AST]:
        """A tree in which only the statement that holds this position is parsed, and the node that is there."""
        tree = ast.Module([_standing_for(part) for part in self.parts], [])
        start = 1
        for index, part in enumerate(self.parts):
            if start <= position < start + part.nodes:
                [tree.body[index]] = parse(part.text).body
                return tree, next(itertools.islice(ast.walk(tree.body[index]), position - start, None))
            start += part.nodes
        return tree, tree

    def edited(self, position: int, change: Change, is_local: bool = False) -> "Script | None":
        """Apply `change` to the node at this position. None if it declines or breaks the file.

        One that `is_local` sees only the top-level statement that holds the node, and costs no more in a long file.
        """
        tree, node = self._opened_at(position) if is_local else (whole := self.tree(), numbered(whole)[position])
        script = script_from(tree, is_pruned=True) if change(tree, node) else None
        return script if script and script.undefined <= self.undefined else None

    def _lines(self) -> list[str]:
        return [line for part in self.parts if part.kind not in IMPORTS for line in part.text.split("\n")]

    def edit_to(self, other: "Script") -> Edit | None:
        return edit_between(*([line for line in own._lines() if line.strip() != "pass"] for own in (self, other)))

    def merged(self, base: "Script", other: "Script") -> "Script | None":
        """With what `other` has changed of `base`, unless this one has changed the same lines."""
        if (lines := merged_lines(base._lines(), self._lines(), other._lines())) is None:
            return None
        imports = dict.fromkeys(part.text for own in (self, other) for part in own.parts if part.kind in IMPORTS)
        try:
            script = script_from(parse("\n".join([*imports, *lines])), is_pruned=True)
        except SyntaxError:
            return None
        return script if script and script.undefined <= self.undefined else None


def _narrowed(part: Part, needed: set[str]) -> Part:
    if part.kind not in IMPORTS or not part.is_optional or part.binds <= needed:
        return part
    statement: Any = parse(part.text).body[0]
    statement.names = [alias for alias in statement.names if bound_names(alias) & needed]
    return part_of(ast.unparse(statement))


def _in_use(parts: list[Part]) -> list[Part]:
    """Without the functions, classes, imports and literal assignments that nothing leads to."""
    binders = defaultdict(list)
    for part in parts:
        for name in part.binds:
            binders[name].append(part)
    needed: set[str] = set()
    waiting = [part for part in parts if not part.is_optional]
    while waiting:
        for name in waiting.pop().needs - needed:
            needed.add(name)
            waiting += binders[name]
    kept = [part for part in parts if not part.is_optional or part.binds & needed or _is_future(part)]
    narrowed = [part if _is_future(part) else _narrowed(part, needed) for part in kept]
    return [part for place, part in enumerate(narrowed) if part.kind not in IMPORTS or part not in narrowed[:place]]


def _is_future(part: Part) -> bool:
    return part.text.startswith("from __future__ ")


def _joined(parts: Iterable[Part]) -> Script:
    ordered = sorted(parts, key=lambda part: (not _is_future(part), part.kind not in IMPORTS))
    script = Script("\n".join("\n" * (part.kind in _SET_APART) + part.text for part in ordered).lstrip("\n"))
    vars(script)["parts"] = ordered
    return script


def script_from(tree: ast.Module, is_pruned: bool = False) -> Script | None:
    """With the imports that generated lines rely on. One that `is_pruned` also loses the definitions it never uses."""
    try:
        parts = [part for s in tree.body for part in ([s.part] if isinstance(s, _Untouched) else parts_from(s))]
    except (SyntaxError, ValueError):
        return None
    script = _joined(_in_use(parts) if is_pruned else [part for part in parts if part.kind is not ast.Pass])
    return _joined([*map(part_of, missing_imports(script.text, script.undefined)), *script.parts])
