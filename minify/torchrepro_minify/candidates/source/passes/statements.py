"""Deletes statements, and mends what a deletion leaves undefined with the values that an eager run recorded."""

import ast
import itertools
import math
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from torchrepro_minify.candidates.source.passes.work import Propose, Work, nodes_of
from torchrepro_minify.candidates.source.script import Change, Script
from torchrepro_minify.candidates.source.trace import Trace
from torchrepro_minify.candidates.source.trees import own_blocks, replace_node
from torchrepro_minify.candidates.text import bound_names, used_names
from torchrepro_minify.contract.parsing import parse, parse_expression

_SMALL_BLOCK = 4
_LONG_BLOCK = 40
_LARGE_PARTS = 18
"""Down to its eighths."""
_EVERY_END = 8


def _mends(script: Script, position: int, field: str, part: slice, trace: Trace) -> list[ast.stmt]:
    """Assignments that give each deleted variable the value that its next reader saw."""
    nodes = nodes_of(script)
    deleted = getattr(owner := nodes[position], field)[part]
    names = {name for statement in deleted for name in bound_names(statement)}
    is_a_scope = not isinstance(owner, ast.For | ast.While | ast.If | ast.With | ast.Try)
    after, until = deleted[-1].end_lineno, getattr(owner, "end_lineno", math.inf) if is_a_scope else math.inf
    readers = [
        (node.lineno, node.col_offset, node.id, text)
        for place, text in trace.values.items()
        if isinstance(node := nodes[place], ast.Name) and node.id in names and after < node.lineno <= until
    ]
    values = {name: text for _, _, name, text in sorted(readers, reverse=True)}
    return [parse(f"{name} = {text}").body[0] for name, text in sorted(values.items())]


def _delete(_tree: ast.Module, owner: Any, field: str, part: slice, mends: Callable[[], list[ast.stmt]] | None) -> bool:
    given = getattr(owner, field)[part] = mends() if mends else []
    return mends is None or bool(given)


def _return_early(tree: ast.Module, function: ast.FunctionDef, count: int) -> bool:
    last = function.body[count - 1]
    names = ", ".join(sorted(bound_names(last))) if isinstance(last, ast.Assign) else ""
    function.body[count:] = parse(f"return {names}").body if names else []
    return True


def _early_ends(length: int) -> Iterator[int]:
    """Each of a short function's. Those of a long one grow in proportion, so that there are few."""
    count = 1
    while count < length - 1:
        yield count
        count += 1 + count // _EVERY_END


def _parts(length: int) -> Iterator[slice]:
    """A falling schedule of chunks, each size from the end backwards: later statements depend on earlier ones."""
    size = length
    while size:
        yield from (slice(max(0, end - size), end) for end in range(length, 0, -size))
        size = size // 2 if size > _SMALL_BLOCK else int(size > 1)


def _deletions(work: Work, script: Script, position: int, field: str, part: slice) -> Iterator[Change]:
    def mends() -> list[ast.stmt]:
        return _mends(script, position, field, part, work.trace(script))

    deleted = getattr(nodes_of(script)[position], field)[part]
    if not all(isinstance(s, ast.Import | ast.ImportFrom | ast.Pass) for s in deleted):
        yield partial(_delete, field=field, part=part, mends=None)
    if any(isinstance(s, ast.Assign | ast.AugAssign | ast.For | ast.With | ast.If) for s in deleted):
        yield partial(_delete, field=field, part=part, mends=mends)


def _until_nothing_goes(work: Work, propose: Propose) -> None:
    """A function's body is cut last, and what only it needed is cheaper to delete than to nibble at."""
    before = None
    while work.search.best != before:
        before = work.search.best
        work.sweep(propose, is_local=True)


def halve_long_blocks(work: Work) -> None:
    """Before any pass that goes line by line: each of its tries runs the whole script, so it pays the length twice."""

    def propose(script: Script, position: int, node: ast.AST) -> Iterator[Change]:
        for field in own_blocks(node):
            if (length := len(getattr(node, field))) > _LONG_BLOCK:
                for part in itertools.islice(_parts(length), _LARGE_PARTS):
                    yield from _deletions(work, script, position, field, part)

    _until_nothing_goes(work, propose)


def delete_statements(work: Work) -> None:
    def propose(script: Script, position: int, node: ast.AST) -> Iterator[Change]:
        for field in own_blocks(node):
            block = getattr(node, field)
            if isinstance(node, ast.FunctionDef):
                yield from (partial(_return_early, count=count) for count in _early_ends(len(block)))
            for part in _parts(len(block)):
                yield from _deletions(work, script, position, field, part)

    _until_nothing_goes(work, propose)


def _unwrap(tree: ast.Module, node: Any, field: str) -> bool:
    return replace_node(tree, node, getattr(node, field))


def _firsts(target: ast.expr, items: ast.expr, pick: str) -> list[str]:
    """Assignments for a loop's first round, with each variable of a `zip` or an `enumerate` on its own."""
    maker = ast.unparse(items.func) if isinstance(items, ast.Call) else ""
    is_spread = any(isinstance(node, ast.Starred) for side in (target, items) for node in ast.iter_child_nodes(side))
    if is_spread:
        return [f"{ast.unparse(target)} = {pick.format(ast.unparse(items))}"]
    if isinstance(items, ast.Call) and isinstance(target, ast.Tuple) and maker in ("zip", "enumerate"):
        columns = items.args if maker == "zip" else [ast.List([ast.Constant(0)]), *items.args]
        return [
            line for part, column in zip(target.elts, columns, strict=False) for line in _firsts(part, column, pick)
        ]
    if isinstance(items, ast.ListComp | ast.GeneratorExp) and not used_names(items.elt) & bound_names(items):
        first = ast.unparse(items.elt)
    elif isinstance(items, ast.List | ast.Tuple) and items.elts:
        first = ast.unparse(items.elts[0])
    else:
        first = "0" if maker == "range" else pick.format(ast.unparse(items))
    return [f"{ast.unparse(target)} = {first}"]


def _first_round(tree: ast.Module, node: ast.For, pick: str) -> bool:
    return replace_node(tree, node, [*parse("\n".join(_firsts(node.target, node.iter, pick))).body, *node.body])


def _plain_rounds(tree: ast.Module, node: ast.For, rounds: int) -> bool:
    node.target, node.iter = ast.Name("_", ast.Store()), parse_expression(f"range({rounds})")
    return True


def _fewer_rounds(_tree: ast.Module, node: ast.For, rounds: int) -> bool:
    node.iter = parse_expression(f"range({rounds})")
    return True


def shorten_loops(work: Work) -> None:
    """First of all, since a training loop is most of what each later probe would cost."""

    def propose(_script: Script, _position: int, node: ast.AST) -> Iterator[Change]:
        if isinstance(node, ast.For) and ast.unparse(node.iter).startswith("range("):
            yield from (partial(_fewer_rounds, rounds=rounds) for rounds in (1, 3, 10))

    work.sweep(propose, is_local=True)


def _unwrap_all(tree: ast.Module, _node: ast.AST, header: str) -> bool:
    blocks = [node for node in tree.body if isinstance(node, ast.With) and ast.unparse(node).startswith(header)]
    return all(replace_node(tree, node, node.body) for node in blocks)


def unwrap_repeats(work: Work) -> None:
    """Each recorded call has its own `with`, and calls that differ in that are compiled apart."""
    script = work.search.best
    headers = Counter(part.text.partition("\n")[0] for part in script.parts if part.kind is ast.With)
    work.search.first(script.edited(0, partial(_unwrap_all, header=own)) for own, count in headers.items() if count > 1)


def _roll(_tree: ast.Module, module: ast.Module, part: slice, text: str) -> bool:
    loop = f"for _ in range({part.stop - part.start}):\n{textwrap.indent(text, '    ')}"
    module.body[part] = parse(loop).body
    return True


def roll_repeats(work: Work) -> None:
    """Recorded calls are written out one by one, and each would have to be edited by itself."""

    def propose(script: Script, position: int, _node: ast.AST) -> Iterator[Change]:
        start = 0
        for text, same in itertools.groupby(part.text for part in (() if position else script.parts)):
            if (count := len(list(same))) > 2:
                yield partial(_roll, part=slice(start, start + count), text=text)
            start += count

    work.sweep(propose, is_local=True)


def _keep_the_call(tree: ast.Module, node: Any) -> bool:
    return node.value is not None and replace_node(tree, node, ast.Expr(node.value))


def unwrap_blocks(work: Work) -> None:
    def propose(_script: Script, _position: int, node: ast.AST) -> Iterator[Change]:
        if isinstance(node, ast.If | ast.With | ast.Try | ast.For | ast.While):
            yield from (partial(_unwrap, field=field) for field in ("body", "orelse") if getattr(node, field, None))
        if isinstance(node, ast.For):
            yield from (partial(_first_round, pick=pick) for pick in ("({})[0]", "next(iter({}))"))
            yield from (partial(_plain_rounds, rounds=rounds) for rounds in (2, 10))
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign):
            yield _keep_the_call

    work.sweep(propose, is_local=True)
