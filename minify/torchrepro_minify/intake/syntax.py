"""Finds the syntax errors of a text, all of them, so that the user uploads once more and not five times."""

import ast
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from torchrepro_minify.contract import parsing
from torchrepro_minify.contract.errors import BadInputError, quoted
from torchrepro_minify.contract.report import Location

MOST_ERRORS = 20
_HEADER = re.compile(
    r"\s*+(?:async|def|class|if|elif|else|for|while|with|try|except|finally|\))(?!\w)[^#]*:\s*+(?:#|$)"
)
_STATEMENT_START = re.compile(r"(?!(?:else|elif|except|finally)\b)[A-Za-z_@]")


@dataclass(frozen=True)
class Mistake:
    location: Location
    message: str
    text: str = ""
    unindented: str = ""
    """The lines that have lost their indentation, where that is the mistake."""


def parse(text: str) -> ast.Module:
    """The tree of `text`, which is empty where the text cannot be parsed."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return parsing.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])


def find_mistakes(lines: Sequence[str], locate: Callable[[int], Location]) -> list[Mistake]:
    """Python stops at its first error, so each is patched over in turn to reveal the next."""
    patched = list(lines)
    found: dict[int, Mistake] = {}
    while len(found) < MOST_ERRORS and (error := first_error(patched)):
        index = min(max((error.lineno or 1) - 1, 0), len(lines) - 1)
        if index in found:
            break
        if "expected an indented block" in error.msg and _has_lost_indentation(lines):
            last = max(number for number, line in enumerate(lines) if line.strip())
            span = f"lines {locate(flat_bodies(lines)[0]).line}-{locate(last).line}"
            return [Mistake(locate(index), "expected an indented block", lines[index], span)]
        # Line numbers inside the message count translated lines, which need not be the user's.
        message = re.sub(r" \(detected at line \d+\)| on line \d+", "", error.msg)
        found[index] = Mistake(locate(index), message, lines[index])
        if "triple-quoted" in error.msg:
            break
        patched = _patch_line(patched, index) or _blank_statement(patched, index)
    return [found[index] for index in sorted(found)]


def refusal(mistakes: Sequence[Mistake]) -> BadInputError:
    if flat := next((mistake for mistake in mistakes if mistake.unindented), None):
        cell = f"cell {flat.location.cell}, " if flat.location.cell else ""
        return lost_indentation(flat.location.file, cell + flat.unindented)
    listed = "".join(f"\n  {_describe(mistake)}" for mistake in mistakes[:MOST_ERRORS])
    count = "a syntax error" if len(mistakes) == 1 else f"{len(mistakes)} syntax errors"
    cause = f"Python {sys.version_info.major}.{sys.version_info.minor} finds {count}:{listed}\n"
    return BadInputError(cause, f"Correct {'it' if len(mistakes) == 1 else 'them'} and try again.")


def lost_indentation(name: str, lines: str) -> BadInputError:
    return BadInputError(
        f"In {quoted(name)}, the indentation was lost in {lines}, so Python cannot tell where its blocks end.",
        "Send the original file, or copy the code from its raw view.",
    )


def _describe(mistake: Mistake) -> str:
    place = mistake.location
    cell = f", cell {place.cell}" if place.cell else ""
    text = f": {quoted(mistake.text.strip())}" if mistake.text.strip() else ""
    return f"{place.file}{cell}, line {place.line}: {mistake.message}{text}"


def first_error(lines: Sequence[str]) -> SyntaxError | None:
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


def flat_bodies(lines: Sequence[str]) -> list[int]:
    """The index of each header whose body is no deeper than itself."""
    code = [(at, line) for at, line in enumerate(lines) if line.strip() and not line.lstrip().startswith("#")]
    return [
        at for (at, header), (_, body) in pairwise(code) if _HEADER.match(header) and indent(body) <= indent(header)
    ]


def _has_lost_indentation(lines: Sequence[str]) -> bool:
    """Most blocks are flat, or no line is indented at all."""
    flat, headers = len(flat_bodies(lines)), sum(1 for line in lines if _HEADER.match(line))
    return bool(flat) and (flat > max(1, headers / 2) or not any(indent(line) for line in lines if line.strip()))


def indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _patch_line(lines: list[str], index: int) -> list[str] | None:
    """The text with a harmless line in place of the wrong one, unless that only causes another error."""
    margin = lines[index][: indent(lines[index])]
    header = "def _():" if lines[index].lstrip().startswith("def ") else "while _:"
    for filler in ("pass", header, "if _:"):
        patched = [*lines[:index], margin + filler, *lines[index + 1 :]]
        error = first_error(patched)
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
