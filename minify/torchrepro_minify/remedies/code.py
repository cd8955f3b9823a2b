"""Finds the statements and calls of a file, and makes edits of them that leave all other text as it was."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from torchrepro_minify.intake import Project
from torchrepro_minify.intake.source import Source
from torchrepro_minify.remedies.remedy import Edit, Point
from torchrepro_minify.runtime.places import Line, spoken

Function = ast.FunctionDef | ast.AsyncFunctionDef
Placed = ast.stmt | ast.expr | ast.keyword


def first_line(statement: ast.stmt) -> int:
    return min(node.lineno for node in [statement, *getattr(statement, "decorator_list", [])])


def end_of(node: Placed) -> Point:
    return node.end_lineno or node.lineno, node.end_col_offset or 0


def statements_around(tree: ast.AST, line: int) -> list[ast.stmt]:
    """Outermost first."""
    statements = (node for node in ast.walk(tree) if isinstance(node, ast.stmt))
    return [node for node in statements if first_line(node) <= line <= end_of(node)[0]]


@dataclass(frozen=True)
class Code:
    path: Path
    source: Source

    def statement_at(self, line: int) -> ast.stmt | None:
        return next(reversed(statements_around(self.source.tree, line)), None)

    def function_at(self, line: int) -> Function | None:
        around = statements_around(self.source.tree, line)
        return next((node for node in reversed(around) if isinstance(node, Function)), None)

    def calls(self, *names: str) -> Iterator[ast.Call]:
        """Of a function or method with one of these names."""
        for node in ast.walk(self.source.tree):
            if isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", "")) in names:
                yield node

    def at(self, node: Placed) -> str:
        """In words, as the user knows the place."""
        return spoken(self.source.locate(node.lineno))

    def text(self, node: Placed) -> str:
        lines = [line.encode() for line in self.source.lines[node.lineno - 1 : node.end_lineno]]
        lines[-1] = lines[-1][: node.end_col_offset]
        return b"\n".join(lines)[node.col_offset :].decode()

    def indent(self, line: int) -> str:
        text = self.source.lines[line - 1]
        return text[: len(text) - len(text.lstrip())]

    def has_own_lines(self, statement: ast.stmt) -> bool:
        after = self.source.lines[end_of(statement)[0] - 1].encode()[statement.end_col_offset :].strip()
        is_first = statement.col_offset == len(self.indent(statement.lineno)) and not self.text(statement).startswith(
            "elif"
        )
        return is_first and after[:1] in (b"", b"#")

    def spliced(self, start: Point, end: Point, text: str) -> Edit:
        statement = self.statement_at(start[0])
        return Edit(self.path, start, end, text, first_line(statement) if statement else start[0])

    def replaced(self, node: Placed, text: str) -> Edit:
        return self.spliced((node.lineno, node.col_offset), end_of(node), text)

    def above(self, statement: ast.stmt, text: str) -> Edit:
        """Below its decorators, if it has any."""
        line = statement.lineno
        return Edit(self.path, (line, 0), (line, 0), f"{self.indent(line)}{text}\n", first_line(statement))

    def with_keywords(self, call: ast.Call, values: dict[str, str | None]) -> list[Edit]:
        """None takes the argument out."""
        given = {keyword.arg: keyword for keyword in call.keywords}
        new = [f"{name}={value}" for name, value in values.items() if value and name not in given]
        if not given or not all(values.values()):
            kept = [*map(self.text, call.args), *(self.text(own) for own in call.keywords if own.arg not in values)]
            texts = [*kept, *(f"{name}={value}" for name, value in values.items() if value)]
            return [self.spliced(end_of(call.func), end_of(call), f"({', '.join(texts)})")]
        edits = [self.replaced(given[name].value, value) for name, value in values.items() if value and name in given]
        end = end_of(call.keywords[-1])
        return [*edits, *([self.spliced(end, end, f", {', '.join(new)}")] if new else [])]


def code_of(project: Project | None, file: str | Path) -> Code | None:
    if project is None or (source := project.source(Path(file))) is None:
        return None
    known = (path for path, own in project.sources.items() if own is source)
    return Code(next(known, project.root / source.name), source)


def files_of(project: Project | None) -> list[Code]:
    return [Code(path, source) for path, source in project.sources.items()] if project else []


def statements_at(project: Project | None, lines: Iterable[Line]) -> Iterator[tuple[Code, ast.stmt]]:
    """Each once, and only those in a function."""
    seen = set()
    for file, line in lines:
        if (code := code_of(project, file)) and code.function_at(line) and (statement := code.statement_at(line)):
            if (key := (code.path, statement.lineno, statement.col_offset)) not in seen:
                yield code, statement
            seen.add(key)
