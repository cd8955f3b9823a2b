"""An edit as the lines that it changes, so that it can be known again, and made in another text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

Lines = Sequence[str]


class Edit(NamedTuple):
    removed: frozenset[str]
    added: frozenset[str]

    def repeats(self, other: "Edit") -> bool:
        """It is the same edit, or deletes all that the other deletes."""
        return self == other or (not self.added and not other.added and self.removed >= other.removed)


def edit_between(before: Lines, after: Lines) -> Edit | None:
    """None where equal lines leave it open which of them has changed."""
    removed, added = Counter(before) - Counter(after), Counter(after) - Counter(before)
    return Edit(frozenset(removed), frozenset(added)) if removed and not removed.keys() & set(after) else None


def _hunks(base: Lines, other: Lines) -> Iterator[tuple[int, int, tuple[str, ...]]]:
    for tag, start, end, first, last in SequenceMatcher(None, base, other, autojunk=False).get_opcodes():
        if tag != "equal":
            yield start, end, tuple(other[first:last])


def merged_lines(base: Lines, ours: Lines, theirs: Lines) -> list[str] | None:
    """With the changes of both. None if they change the same line."""
    hunks = sorted({*_hunks(base, ours), *_hunks(base, theirs)})
    if any(later[0] < earlier[1] for earlier, later in pairwise(hunks)):
        return None
    lines = list(base)
    for start, end, new in reversed(hunks):
        lines[start:end] = new
    return lines
