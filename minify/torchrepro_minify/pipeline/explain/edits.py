"""Edits of the user's own source that keep a guilty line out of the graph, from the narrowest to the widest."""

import ast
import copy
from collections.abc import Callable, Iterator
from pathlib import Path

from torchrepro_minify.frontends.frontend import Remedy

_Valued = ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Return | ast.Expr


def _in_eager(statement: _Valued) -> str:
    assert statement.value
    changed = copy.copy(statement)
    changed.value = ast.parse(f"torch.compiler.disable(lambda: {ast.unparse(statement.value)})()", mode="eval").body
    return ast.unparse(changed)


def _has_own_lines(statement: ast.stmt, lines: list[str]) -> bool:
    before = lines[statement.lineno - 1].encode()[: statement.col_offset]
    after = lines[(statement.end_lineno or 0) - 1].encode()[statement.end_col_offset :]
    return not before.strip() and after.strip()[:1] in (b"", b"#")


def edits_at(path: Path, line: int, say: Callable[[int], str], several_ops: bool, is_inner: bool) -> Iterator[Remedy]:
    """`say` names a line of the file as its user knows it. `is_inner`: another compiled function calls this one."""
    lines = path.read_text(encoding="utf-8").split("\n")
    statements = [node for node in ast.walk(ast.parse("\n".join(lines))) if isinstance(node, ast.stmt)]
    around = [node for node in statements if node.lineno <= line <= (node.end_lineno or 0)]
    functions = [node for node in around if isinstance(node, ast.FunctionDef)]
    if not functions:
        return
    statement, function = around[-1], functions[-1]

    def edited(node: ast.stmt, text: str, replaces: bool = False) -> tuple[Path, str]:
        indent = lines[node.lineno - 1][: node.col_offset]
        rest = lines[node.end_lineno if replaces else node.lineno - 1 :]
        return path, "\n".join([*lines[: node.lineno - 1], indent + text, *rest])

    if _has_own_lines(statement, lines):
        if isinstance(statement, _Valued) and statement.value:
            text = _in_eager(statement)
            change = f"{text}  # in place of the statement{say(statement.lineno)}"
            why = "Runs this one statement in eager, and compiles the rest."
            yield Remedy(change, why, edit=edited(statement, text, replaces=True))
        if several_ops:
            text = "torch._dynamo.graph_break()"
            change = f"{text}  # before the statement{say(statement.lineno)}"
            yield Remedy(change, "Splits the graph there.", edit=edited(statement, text))
    if is_inner:
        text = "@torch.compiler.disable"
        change = f"{text}  # on `{function.name}`{say(function.lineno)}"
        yield Remedy(change, f"Runs `{function.name}` in eager, and compiles the rest.", edit=edited(function, text))
