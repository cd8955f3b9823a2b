"""Writes GitHub's Markdown around text that must stay text."""

import re
from collections.abc import Iterable, Sequence

from torchrepro_minify.draft.text import one_line, visible

# A backslash does not stop GitHub from turning @name and #1 into notifications and links; a code span does.
_LITERAL = re.compile(r"(?<!`)`([^`]+)`(?!`)|(@[\w./-]*\w|#\d+)")
_MARKUP = re.compile(r"[\\`*<>&|~$]|(?<=\])[(:]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]|(?<=^\d)[.)](?= )|#$")


def _backticks(text: str, at_least: int) -> str:
    """A run of backticks that nothing in `text` can close."""
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])


def block(text: str, language: str = "") -> str:
    fence = _backticks(text, 3)
    body = visible(text).rstrip("\n")
    return f"{fence}{language}\n{body}\n{fence}"


def code(text: str, limit: int = 300) -> str:
    line = one_line(text, limit)
    ticks = _backticks(line, 1)
    return f"{ticks} {line} {ticks}" if "`" in line or not line else f"`{line}`"


def prose(text: str, limit: int = 600) -> str:
    """One line in which `code` is the only markup."""
    line, position = one_line(text, limit), 0
    parts: list[str] = []
    for match in _LITERAL.finditer(line):
        before = _MARKUP.sub(r"\\\g<0>", line[position : match.start()])
        # Two spans that touch would merge their backticks.
        parts += [before or (" " if parts else ""), code(match[1] or match[2], limit)]
        position = match.end()
    return "".join([*parts, _MARKUP.sub(r"\\\g<0>", line[position:])])


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Cells are Markdown already. A bar would end one even inside a code span."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(re.sub(r"(?<!\\)\|", r"\\|", cell) for cell in line) + " |" for line in lines)
