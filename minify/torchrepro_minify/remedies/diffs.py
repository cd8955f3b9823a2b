"""A patch against the files as the user saved them: their encoding, line ends and cells."""

import difflib
import io
import tokenize

from torchrepro_minify.contract.report import Change
from torchrepro_minify.intake.source import Source
from torchrepro_minify.remedies.patch import Patch

_NO_NEWLINE = b"\n\\ No newline at end of file\n"


def _changes(before: Source, after: Source) -> list[Change]:
    opcodes = difflib.SequenceMatcher(None, before.lines, after.lines, autojunk=False).get_opcodes()
    return [
        Change(start=before.locate(start + 1), removed=before.lines[start:end], added=after.lines[first:last])
        for tag, start, end, first, last in opcodes
        if tag != "equal"
    ]


def changes(patch: Patch) -> list[Change]:
    return [change for before, after in patch.files() for change in _changes(before, after)]


def _saved_with(source: Source, own: list[Change]) -> bytes | None:
    """None where the lines that ran are not those that were written, as in a notebook or a console's transcript."""
    written, rows = source.written.get(None, []), source.saved.splitlines(keepends=True)
    places = [(change.start.line - 1, change) for change in own]
    anchors = {number: line for line, (_, number) in zip(source.lines, source.origins, strict=True)}
    touched = [at + 1 + step for at, change in places for step in range(max(1, len(change.removed)))]
    if not rows or any(anchors.get(number) != written[number - 1] for number in touched):
        return None
    encoding = tokenize.detect_encoding(io.BytesIO(source.saved).readline)[0]
    mark = b"\xef\xbb\xbf" if encoding == "utf-8-sig" else b""
    rows[0] = rows[0].removeprefix(mark)
    newline = rows[0][len(rows[0].rstrip(b"\r\n")) :] or b"\n"
    for at, change in reversed(places):
        added = [line.encode(encoding.removesuffix("-sig")) + newline for line in change.added]
        rows[at : at + len(change.removed)] = added
    return mark + b"".join(rows)


def _header(side: str, name: str) -> bytes:
    """git reads a name up to a tab, or between quotes."""
    path = f"{side}/{name}"
    if any(letter in path for letter in '"\\\t\n'):
        path = '"' + "".join(f"\\{ord(letter):03o}" if letter in '"\\\t\n' else letter for letter in path) + '"'
    return (path + "\t" * (" " in path)).encode(errors="surrogateescape")


def unified(patch: Patch) -> bytes | None:
    """It has no `diff --git` line, with which git would take its paths from the top of the repository."""
    parts: list[bytes] = []
    for before, after in patch.files():
        if (saved := _saved_with(before, _changes(before, after))) is None:
            return None
        sides = io.BytesIO(before.saved).readlines(), io.BytesIO(saved).readlines()
        parts += difflib.diff_bytes(difflib.unified_diff, *sides, _header("a", before.name), _header("b", before.name))
    return b"".join(line if line.endswith(b"\n") else line + _NO_NEWLINE for line in parts) or None
