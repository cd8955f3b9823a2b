"""The top-level statements of a file that is being written, and the names that they have taken."""

import keyword
import re
from collections import defaultdict
from typing import Any

import torch

from .literals import NoLiteralError

_MOST_NAMES = 600
_RESERVED = ("fn", "compiled")
_IN_A_LIBRARY = re.compile(r"/(?:site|dist)-packages/(\w+)")


class Sheet:
    def __init__(self) -> None:
        self.names: dict[int, str] = {}
        """Of the objects that are written, by their `id`."""
        self._bound: dict[str, Any] = {"torch": torch}
        self._statements: list[str] = []
        self._assigned: dict[str, str] = {}
        self._borrowed: dict[str, list[str]] = defaultdict(list)

    def fresh(self, hint: str, value: Any) -> str:
        """The same name for the same value. Holding the value also keeps its `id` from being used again."""
        if len(self._bound) > _MOST_NAMES:
            raise NoLiteralError
        base = re.sub(r"\W", "_", hint) if re.match(r"[^\W\d]", hint) and not keyword.iskeyword(hint) else "value"
        name, count = base, 1
        while name in _RESERVED or self._bound.setdefault(name, value) is not value:
            count += 1
            name = f"{base}{count}"
        return name

    def named(self, hint: str, value: Any) -> str:
        self.names[id(value)] = self.fresh(hint, value)
        return self.names[id(value)]

    def reserve(self, names: set[str]) -> None:
        self._bound |= dict.fromkeys(names, self)

    def write(self, statement: str) -> None:
        self._statements.append(statement)

    def set(self, target: str, text: str, statement: str | None = None) -> None:
        """Unless it has that value already."""
        if self._assigned.get(target) != text and target != text:
            self._assigned[target] = text
            self.write(statement or f"{target} = {text}")

    def once(self, statement: str) -> None:
        self.set(statement, "", statement)

    def take(self) -> list[str]:
        statements, self._statements = self._statements, []
        return statements

    def credit(self, file: str, text: str) -> None:
        if found := _IN_A_LIBRARY.search(file):
            self._borrowed[found[1]].append(text)

    @property
    def borrowed(self) -> dict[str, str]:
        return {library: "\n".join(texts) for library, texts in self._borrowed.items()}
