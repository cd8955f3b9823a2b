"""Shortens the calls themselves."""

import ast
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from torchrepro_minify.candidates.graph.edits import pruned
from torchrepro_minify.candidates.graph.passes.work import Work
from torchrepro_minify.candidates.graph.program import Program
from torchrepro_minify.contract.parsing import parse

_Edit = Callable[[], Program | None]
_LIKELY_DEFAULTS = (None, False, True, 0, 0.0, 1e-5)


def _rewritten(program: Program, position: int, change: Callable[[ast.Call], object]) -> Program | None:
    tree = parse(program.steps[position].code)
    if not isinstance(call := getattr(tree.body[-1], "value", None), ast.Call) or not change(call):
        return None
    step = replace(program.steps[position], code=ast.unparse(tree))
    return pruned(replace(program, steps=(*program.steps[:position], step, *program.steps[position + 1 :])))


def _keep_elements(call: ast.Call, part: Callable[[int], slice], known: set[str]) -> bool:
    """Lists of tensors run in parallel, as in `_foreach_add_`, so all of them are cut alike."""
    lists = [
        argument
        for argument in call.args
        if isinstance(argument, ast.List | ast.Tuple) and len(argument.elts) > 1
        if all(isinstance(element, ast.Name) and element.id in known for element in argument.elts)
    ]
    for argument in lists:
        argument.elts = argument.elts[part(len(argument.elts))]
    return bool(lists)


def shorten_lists(work: Work) -> None:
    parts: list[Callable[[int], slice]] = [
        lambda n: slice(n // 2),
        lambda n: slice(n // 2, None),
        lambda n: slice(n - 1),
    ]

    def edits(program: Program) -> list[_Edit]:
        known = {*program.inputs, *(step.name for step in program.steps)}
        changes = [partial(_keep_elements, part=part, known=known) for part in parts]
        return [partial(_rewritten, program, i, change) for i in range(len(program.steps)) for change in changes]

    while True:
        before = work.best
        work.search.sweep(edits)
        if work.best == before:
            return


def _drop_defaults(call: ast.Call) -> bool:
    """Modules pass every argument, and most of those are the function's defaults anyway."""

    def is_default(node: ast.expr) -> bool:
        return isinstance(node, ast.Constant) and node.value in _LIKELY_DEFAULTS and repr(node.value) not in ("0", "1")

    before = len(call.args) + len(call.keywords)
    call.keywords = [keyword for keyword in call.keywords if not is_default(keyword.value)]
    while call.args and is_default(call.args[-1]):
        call.args.pop()
    return len(call.args) + len(call.keywords) < before


def _drop_bias(call: ast.Call) -> bool:
    """A last tensor after two others is optional in many ops."""
    is_optional = len(call.args) >= 3 and isinstance(call.args[-1], ast.Name)
    return is_optional and bool(call.args.pop())


def drop_arguments(work: Work) -> None:
    work.search.sweep(
        lambda program: [
            partial(_rewritten, program, position, change)
            for position in range(len(program.steps))
            for change in (_drop_defaults, _drop_bias)
        ]
    )
