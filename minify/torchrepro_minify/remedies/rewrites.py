"""Remedies that reword a guilty statement with public functions, and ask for no graph break."""

import ast
import re
from collections.abc import Iterator

from torchrepro_minify.remedies.code import Code, Function, files_of, statements_at
from torchrepro_minify.remedies.remedy import Clues, Edit, Remedy

_COPY = "opaque_copy"
_DEFINES_THE_COPY = f"""\
@torch.library.custom_op("workaround::{_COPY}", mutates_args=())
def {_COPY}(x: torch.Tensor) -> torch.Tensor:
    return x.clone()

{_COPY}.register_fake(lambda x: x.clone())
{_COPY}.register_autograd(lambda ctx, grad: grad)"""
_OWN_OP = re.compile(r"torch\.ops\.(\w+)\.(\w+)")
_SUGGESTED = re.compile(r"(?m)^\s*\d+\. (torch\._check\w*\(.+\))$")
_OPPOSITES: dict[type, type] = {ast.Eq: ast.NotEq, ast.Lt: ast.GtE, ast.GtE: ast.Lt, ast.Gt: ast.LtE, ast.LtE: ast.Gt}
_COMPUTED = ast.Call | ast.BinOp | ast.UnaryOp | ast.Subscript


def _values(statement: ast.stmt) -> list[ast.expr]:
    value = getattr(statement, "value", None)
    parts = value.elts if isinstance(value, ast.Tuple) else [] if isinstance(statement, ast.Expr) else [value]
    return [part for part in parts if isinstance(part, _COMPUTED | ast.Name | ast.Attribute)]


def _operands(statement: ast.stmt) -> list[ast.expr]:
    """What its outermost operations are given, computed values first."""
    found: list[ast.expr] = []
    for value in _values(statement) or ([statement.value] if isinstance(statement, ast.Expr) else []):
        if isinstance(value, ast.BinOp):
            found += [value.left, value.right]
        elif isinstance(value, ast.Call):
            found += [*([value.func.value] if isinstance(value.func, ast.Attribute) else []), *value.args]
    kept = [part for part in found if isinstance(part, _COMPUTED | ast.Name | ast.Attribute)]
    return sorted(kept, key=lambda part: not isinstance(part, _COMPUTED))


def _copied(code: Code, value: ast.expr) -> Remedy:
    is_defined = any(getattr(node, "name", "") == _COPY for node in code.source.tree.body)
    does = f"A value{code.at(value)} goes through a custom op that copies it, which the compiler cannot see into."
    edit, header = code.replaced(value, f"{_COPY}({code.text(value)})"), "" if is_defined else _DEFINES_THE_COPY
    return Remedy(("opaque copy",), does, f"{header}\n\n{edit.text}".strip(), header, edits=(edit,), mark=_COPY)


def opaque_copies(clues: Clues) -> Iterator[Remedy]:
    """Nothing is fused, matched, aliased or recomputed across one. Eager tells which values are tensors."""
    statements = list(statements_at(clues.project, clues.statements))
    for parts in (_values, _operands):
        yield from (_copied(code, value) for code, statement in statements for value in parts(statement))


def _contiguous(code: Code, value: ast.expr) -> Edit:
    text = f"({code.text(value)})" if isinstance(value, ast.BinOp | ast.UnaryOp) else code.text(value)
    return code.replaced(value, f"{text}.contiguous()")


def contiguous_results(clues: Clues) -> Iterator[Remedy]:
    """For a custom op whose fake kernel promises other strides than it returns."""
    names = {"::".join(name) for name in _OWN_OP.findall(clues.message)}
    for code in files_of(clues.project):
        for function in (node for node in ast.walk(code.source.tree) if isinstance(node, Function)):
            marks = {getattr(part, "value", None) for node in function.decorator_list for part in ast.walk(node)}
            returns = [node for node in ast.walk(function) if isinstance(node, ast.Return)] if names & marks else []
            edits = [_contiguous(code, value) for statement in returns for value in _values(statement)]
            if edits:
                does = f"`{function.name}` returns contiguous tensors."
                yield Remedy(("contiguous results",), does, edits[0].text, edits=tuple(edits))


def checks(clues: Clues) -> Iterator[Remedy]:
    """Only the script's own data tells which side of a branch it takes, so both are tried."""
    for code, statement in statements_at(clues.project, clues.statements[:1]):
        texts = _SUGGESTED.findall(clues.message)
        if isinstance(statement, ast.If | ast.Assert) and isinstance(test := statement.test, ast.Compare):
            opposite = ast.Compare(test.left, [_OPPOSITES.get(type(test.ops[0]), ast.Eq)()], test.comparators[:1])
            texts += [f"torch._check({ast.unparse(side)})" for side in (test, opposite)]
        for text in dict.fromkeys(texts) if code.has_own_lines(statement) else ():
            does = f"`{text}`{code.at(statement)} promises this of every input, and raises where it is not so."
            yield Remedy(("check",), does, text, edits=(code.above(statement, text),))
