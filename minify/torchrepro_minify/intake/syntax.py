"""Finds the syntax errors of a text, all of them, so that the user uploads once more and not five times."""

import ast
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from torchrepro_minify.contract.errors import BadInputError, quoted
from torchrepro_minify.contract.report import Location

MOST_ERRORS = 20
_STATEMENT_START = re.compile(r"(?!(?:else|elif|except|finally)\b)[A-Za-z_@]")


@dataclass(frozen=True)
class Mistake:
    location: Location
    message: str
    text: str = ""
    lost_indentation: bool = False


def parse(text: str) -> ast.Module:
    """The tree of `text`, which is empty where the text cannot be parsed."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])


def find_mistakes(lines: Sequence[str], locate: Callable[[int], Location]) -> list[Mistake]:
    """Python stops at its first error, so each is patched over in turn to reveal the next."""
    patched = list(lines)
    found: dict[int, Mistake] = {}
    while len(found) < MOST_ERRORS and (error := _first_error(patched)):
        index = min(max((error.lineno or 1) - 1, 0), len(lines) - 1)
        if index in found:
            break
        if "expected an indented block" in error.msg and _has_lost_indentation(lines):
            return [Mistake(locate(index), "expected an indented block", lines[index], lost_indentation=True)]
        # Line numbers inside the message count translated lines, which need not be the user's.
        message = re.sub(r" \(detected at line \d+\)| on line \d+", "", error.msg)
        found[index] = Mistake(locate(index), message, lines[index])
        if "triple-quoted" in error.msg:
            break
        patched = _patch_line(patched, index) or _blank_statement(patched, index)
    return [found[index] for index in sorted(found)]


def refusal(mistakes: Sequence[Mistake]) -> BadInputError:
    listed = "".join(f"\n  {_describe(mistake)}" for mistake in mistakes[:MOST_ERRORS])
    count = "a syntax error" if len(mistakes) == 1 else f"{len(mistakes)} syntax errors"
    cause = f"Python {sys.version_info.major}.{sys.version_info.minor} finds {count}:{listed}\n"
    if any(mistake.lost_indentation for mistake in mistakes):
        return BadInputError(
            cause,
            "It looks as if the indentation was lost in copying. Upload the original file, or copy from its raw view.",
        )
    return BadInputError(cause, f"Correct {'it' if len(mistakes) == 1 else 'them'} and try again.")


def _describe(mistake: Mistake) -> str:
    place = mistake.location
    cell = f", cell {place.cell}" if place.cell else ""
    text = f": {quoted(mistake.text.strip())}" if mistake.text.strip() else ""
    return f"{place.file}{cell}, line {place.line}: {mistake.message}{text}"


def _first_error(lines: Sequence[str]) -> SyntaxError | None:
    text = "\n".join(lines)
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(f"{text}\n", "<upload>", "exec", dont_inherit=True)
    except SyntaxError as error:
        return error
    except (RecursionError, MemoryError):
        return SyntaxError("the code is nested too deeply")
    except ValueError as error:
        return SyntaxError(str(error))
    return None


def _has_lost_indentation(lines: Sequence[str]) -> bool:
    """Most blocks have a body that is no deeper than their header."""
    code = [line for line in lines if line.strip() and not line.lstrip().startswith("#")]
    flat = [_indent(body) <= _indent(header) for header, body in pairwise(code) if header.rstrip().endswith(":")]
    return bool(flat) and (sum(flat) > max(1, len(flat) / 2) or not any(map(_indent, code)))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _patch_line(lines: list[str], index: int) -> list[str] | None:
    """The text with a harmless line in place of the wrong one, unless that only causes another error."""
    indent = lines[index][: _indent(lines[index])]
    header = "def _():" if lines[index].lstrip().startswith("def ") else "while _:"
    for filler in ("pass", header, "if _:"):
        patched = [*lines[:index], indent + filler, *lines[index + 1 :]]
        error = _first_error(patched)
        if error is None:
            return patched
        knock_on = isinstance(error, IndentationError) or re.search("unmatched|does not match|outside", error.msg)
        if not knock_on and (error.lineno or 0) > index + 1 and not re.match(r"\s*(el|except|fin)", error.text or ""):
            return patched
    return None


def _blank_statement(lines: list[str], index: int) -> list[str]:
    """The text without the top-level statement around a line."""
    starts = [number for number, line in enumerate(lines) if _STATEMENT_START.match(line)]
    start = max((number for number in starts if number <= index), default=0)
    end = min((number for number in starts if number > index), default=len(lines))
    while start and lines[start - 1].startswith("@"):
        start -= 1
    return [*lines[:start], *[""] * (end - start), *lines[end:]]
