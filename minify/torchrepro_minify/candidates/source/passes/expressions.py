"""Makes expressions smaller: by their recorded values, by their own parts, and by smaller numbers."""

import ast
import functools
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from torchrepro_minify.candidates.source.passes.work import Work, nodes_of
from torchrepro_minify.candidates.source.script import Change, Script
from torchrepro_minify.candidates.source.trees import is_constructor, replace_node
from torchrepro_minify.contract.parsing import parse_expression

_LISTS = ("elts", "args", "keywords", "decorator_list", "bases", "values", "items", "ifs", "handlers")
_A_LOSS = re.compile(r"torch\.randn?\(\(\), .*requires_grad")
"""How a scalar that has a gradient is recorded. What takes its place must be a scalar too."""
_NAMESPACES = ("torch", "F", "nn", "np", "math", "object", "inspect", "functools")
_LONG_SCRIPT = 100
_SMALL, _FEW_NUMBERS, _LONG_RUN = 4, 6, 100


def _become(tree: ast.Module, node: ast.AST, text: str) -> bool:
    return replace_node(tree, node, parse_expression(text))


def replace_by_values(work: Work) -> None:
    def propose(script: Script, position: int, node: ast.AST) -> Iterator[Change]:
        text = work.trace(script).values.get(position)
        # A variable is replaced where it is made. Only a number is worth replacing at each use.
        if text and not is_constructor(node) and not (isinstance(node, ast.Name) and "(" in text):
            yield partial(_become, text=text)
        elif not text and position in _arguments(script) and isinstance(node, ast.Name | ast.Call | ast.Attribute):
            yield partial(_become, text="None")
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "__new__" and len(node.args) == 1:
            yield partial(_become, text=f"{ast.unparse(node.args[0])}()")

    work.sweep(propose, is_local=True)


def replace_own_calls(work: Work) -> None:
    """Before all else in a long script, since each takes a whole tree of functions with it."""

    def propose(script: Script, position: int, node: ast.AST) -> Iterator[Change]:
        if isinstance(node, ast.Call) and not ast.unparse(node.func).startswith(_NAMESPACES):
            yield from (partial(_become, text=text) for text in filter(None, [work.trace(script).values.get(position)]))

    if work.search.best.text.count("\n") > _LONG_SCRIPT:
        work.sweep(propose, is_local=True)


def _members(node: ast.AST) -> list[ast.expr]:
    """Of a container that is written out, or that a call wraps."""
    if isinstance(node, ast.Call) and len(node.args) == 1:
        return _members(node.args[0])
    if isinstance(node, ast.ListComp | ast.GeneratorExp):
        return [node.elt]
    return node.elts if isinstance(node, ast.List | ast.Tuple) else []


def _parts(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Subscript) and (members := _members(node.value)):
        return [*members, node.value]
    if isinstance(node, ast.Call):
        receiver = [node.func.value] if isinstance(node.func, ast.Attribute) else []
        is_module = bool(receiver) and ast.unparse(receiver[0]).partition(".")[0] in _NAMESPACES
        return [*(() if is_module else receiver), *(arg for arg in node.args if not isinstance(arg, ast.Starred))]
    if isinstance(node, ast.Attribute):
        is_module = isinstance(node.value, ast.Attribute) and getattr(node.value.value, "id", "") in _NAMESPACES
        return [] if is_module or isinstance(node.value, ast.Name) else [node.value]
    if isinstance(node, ast.Subscript):
        return [node.value]
    if isinstance(node, ast.ListComp | ast.SetComp | ast.GeneratorExp):
        return [node.elt, node.generators[0].iter]
    if isinstance(node, ast.DictComp | ast.NamedExpr):
        return [node.value]
    if isinstance(node, ast.JoinedStr):
        return [part.value for part in node.values if isinstance(part, ast.FormattedValue)]
    if isinstance(node, ast.Dict):
        return node.values
    is_compound = isinstance(
        node, ast.BinOp | ast.UnaryOp | ast.BoolOp | ast.IfExp | ast.Compare | ast.Tuple | ast.List
    )
    return [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)] if is_compound else []


@functools.lru_cache(1)
def _arguments(script: Script) -> set[int]:
    """The positions of what is given to a call or a variable, and so may come to be an op's operand."""
    nodes = nodes_of(script)
    given = {id(node.value) for node in nodes if isinstance(node, ast.Assign | ast.keyword)}
    given |= {id(argument) for node in nodes if isinstance(node, ast.Call) for argument in node.args[1:]}
    return {position for position, node in enumerate(nodes) if id(node) in given}


def _kind(value: str | None) -> str | None:
    """Of a recorded tensor: whether it holds fractions, indices or truths."""
    if not value or not value.startswith(("torch.rand", "torch.tensor")):
        return None
    return "truths" if "torch.bool" in value else "fractions" if re.match(r"torch\.randn?\(", value) else "indices"


def _has_a_first_argument(call: ast.Call) -> bool:
    return bool(call.args) and not isinstance(call.args[0], ast.Starred)


def replace_by_parts(work: Work) -> None:
    def hoist(tree: ast.Module, node: ast.AST, index: int) -> bool:
        return replace_node(tree, node, _parts(node)[index])

    def spread(tree: ast.Module, node: Any) -> bool:
        return replace_node(tree, node, node.value.elts)

    def summed(tree: ast.Module, node: Any) -> bool:
        return _become(tree, node, f"({ast.unparse(node.args[0])}).sum()")

    def naturally(tree: ast.Module, node: ast.AST, script: Script, position: int, index: int) -> bool:
        """An argument keeps its kind. A float that stands for an index reads as the user's mistake."""
        nodes, values = nodes_of(script), work.trace(script).values
        kinds = {_kind(values.get(place)) for place in (position, nodes.index(_parts(nodes[position])[index]))}
        return len(kinds - {None}) < 2 and hoist(tree, node, index)

    def summed_loss(tree: ast.Module, node: ast.AST, script: Script, position: int) -> bool:
        return bool(_A_LOSS.match(work.trace(script).values.get(position, ""))) and summed(tree, node)

    def propose(script: Script, position: int, node: ast.AST) -> Iterator[Change]:
        if isinstance(node, ast.Starred) and isinstance(node.value, ast.Tuple | ast.List):
            yield spread
        elif not is_constructor(node) and not isinstance(getattr(node, "ctx", None), ast.Store):
            change = partial(naturally, script=script, position=position) if position in _arguments(script) else hoist
            parts = enumerate(_parts(node))
            yield from (partial(change, index=index) for index, part in parts if not isinstance(part, ast.Constant))
            if isinstance(node, ast.Call) and _has_a_first_argument(node) and "backward" in script.text:
                yield partial(summed_loss, script=script, position=position)

    work.sweep(propose, is_local=True)


def _drop(_tree: ast.Module, node: Any, field: str, part: slice) -> bool:
    del getattr(node, field)[part]
    if isinstance(node, ast.Dict):
        del node.keys[part]
    return not (isinstance(node, ast.With | ast.BoolOp) and not getattr(node, field))


def _keep_one_pair(_tree: ast.Module, node: Any, index: int) -> bool:
    is_paired = len(node.targets[0].elts) == len(node.value.elts)
    if is_paired:
        node.targets, node.value = [node.targets[0].elts[index]], node.value.elts[index]
    return is_paired


def _unbox(tree: ast.Module, box: ast.Dict) -> bool:
    """A dictionary of one entry becomes that entry, wherever it is made or read."""
    key = ast.unparse(box.keys[0] or box)
    for node in reversed(list(ast.walk(tree))):
        if isinstance(node, ast.Dict) and [ast.unparse(part or node) for part in node.keys] == [key]:
            replace_node(tree, node, node.values[0])
        elif isinstance(node, ast.Subscript) and ast.unparse(node.slice) == key:
            replace_node(tree, node, node.value)
    return True


def _keep_one_member(tree: ast.Module, assignment: Any) -> bool:
    """A list of which only one item is ever read becomes that item."""
    name, members = ast.unparse(assignment.targets[0]), _members(assignment.value)
    reads = [node for node in ast.walk(tree) if isinstance(node, ast.Subscript) and ast.unparse(node.value) == name]
    assignment.value = members[0]
    return len({ast.unparse(node.slice) for node in reads}) == 1 and all(replace_node(tree, n, n.value) for n in reads)


def _unboxings(_script: Script, _position: int, node: ast.AST) -> list[Change]:
    if isinstance(node, ast.Assign) and _members(node.value):
        return [_keep_one_member]
    return [_unbox] if isinstance(node, ast.Dict) and len(node.keys) == 1 else []


def drop_elements(work: Work) -> None:
    def propose(_script: Script, _position: int, node: ast.AST) -> Iterator[Change]:
        if isinstance(node, ast.Assign) and all(isinstance(side, ast.Tuple) for side in (node.targets[0], node.value)):
            yield from (partial(_keep_one_pair, index=index) for index in range(len(node.value.elts)))  # type: ignore[attr-defined]
        for field in _LISTS if not isinstance(node, ast.arguments) else ():
            items = getattr(node, field, None)
            if not isinstance(items, list) or (field == "args" and is_constructor(node)):
                continue
            if len(items) > 2:
                yield partial(_drop, field=field, part=slice(1, None))
            if len(items) > _SMALL:
                halves = slice(len(items) // 2, None), slice(len(items) // 2)
                yield from (partial(_drop, field=field, part=half) for half in halves)
            for index, item in reversed(list(enumerate(items))):
                if getattr(item, "arg", None) != "backend":
                    yield partial(_drop, field=field, part=slice(index, index + 1))

    work.sweep(propose, is_local=True)
    work.sweep(_unboxings)


def _shrink(tree: ast.Module, _node: ast.AST, old: int, new: int) -> bool:
    """Equal numbers together, since sizes must agree."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and type(node.value) is int and node.value == old:
            node.value = new
    return True


def _large_numbers(tree: ast.AST) -> list[int]:
    found = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, int)}
    return sorted((number for number in found if number > _SMALL), reverse=True)


def shrink_numbers(work: Work) -> None:
    def propose(_script: Script, _position: int, node: ast.AST) -> Iterator[Change]:
        for old in _large_numbers(node) if isinstance(node, ast.Module) else ():
            yield from (partial(_shrink, old=old, new=new) for new in (2, 3, 10, old // 2) if new < old)

    work.sweep(propose)


def shorten_long_loops(work: Work) -> None:
    """Of the sizes that could shrink, first one that a loop runs over: each of its rounds adds ops to the graph."""
    numbers = _large_numbers((script := work.search.best).tree())
    if len(numbers) > _FEW_NUMBERS or "for " not in script.text or work.trace(script).evaluations < _LONG_RUN:
        return

    def with_number(old: int, new: int) -> Script | None:
        return script.edited(0, partial(_shrink, old=old, new=new))

    def sets_the_rounds(number: int) -> bool:
        halved = with_number(number, number // 2)
        return halved is not None and 0 < work.trace(halved).evaluations < 0.75 * work.trace(script).evaluations

    low, high = 0, (number := next(filter(sets_the_rounds, numbers), 0))
    while high - low > max(1, high // 8):
        middle = (low + high) // 2
        low, high = (low, middle) if work.search.attempt(with_number(number, middle)) else (middle, high)
