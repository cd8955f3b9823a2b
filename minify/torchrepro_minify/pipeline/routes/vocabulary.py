"""Tells the strings that are code, such as the `"mean"` of a loss, from those that are the user's data."""

import ast
import contextlib
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

from torchrepro_minify.candidates.constants.finding import Constant, Inventory
from torchrepro_minify.contract.parsing import parse
from torchrepro_minify.pipeline.case import Case
from torchrepro_minify.runtime.watch import Limits
from torchrepro_minify.wire.plan import Plan

_A_PLACE = re.compile(r"\w://|(?<![\w/])~?/\w|\w/\w+[/.]\w|\w@\w|[A-Z]:\\")
"""A URL, a path or an address. It is private even where the code spells it out."""
_EQUATION = re.compile(r"[A-Za-z., ]{1,40}->[A-Za-z. ]{0,12}")
"""Of `einsum`."""
_CODE = re.compile(r"[A-Za-z_][\w.:-]*$|.*->")
"""A name, or a signature such as an operator's. Any other string in a script may be a record that was pasted there."""
_LOOKING_SECONDS = 15
"""Reading all of torch's source takes under a second."""
_QUOTED_IN_TORCH = """
import importlib.util, pathlib
words = {words!r}
for path in pathlib.Path(importlib.util.find_spec("torch").origin).parent.rglob("*.py"):
    source = path.read_bytes() if words else b""
    for word in [word for word in words if any(f"{{q}}{{word}}{{q}}".encode() in source for q in "'\\"")]:
        words.remove(word)
        print("quoted", word)
"""


def _function_bodies(texts: Iterable[str]) -> Iterator[str]:
    """In what was lifted out of a run, these are the user's code, and all else is recorded values."""
    for text in texts:
        with contextlib.suppress(SyntaxError):
            functions = [node for node in ast.walk(parse(text)) if isinstance(node, ast.FunctionDef)]
            yield from (ast.unparse(statement) for function in functions for statement in function.body)


class Vocabulary:
    def __init__(self, case: Case) -> None:
        self._case = case
        self._in_torch: dict[str, bool] = {}

    @cached_property
    def written(self) -> frozenset[Constant]:
        """The constants of the user's code. A script that was made from a trace has the run's values built in."""
        case, setup = self._case, self._case.finding.setup
        texts = [*_function_bodies([setup.definitions]), setup.operators]
        if case.observer is None:
            texts += _function_bodies(opening.text for opening in case.openings())
        trees = [parse(text) for text in texts]
        if case.observer and not case.observer.project.trace_summary:
            trees += [source.tree for source in case.observer.project.sources.values()]
        values = (node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
        return frozenset(value for value in values if isinstance(value, str | bytes | int | float))

    def looks_like_code(self, value: Constant) -> bool:
        return value in self.written and (not isinstance(value, str) or bool(_CODE.match(value)))

    def are_torchs(self, words: Collection[str]) -> bool:
        """Whether torch's own source has each of them in quotes, as it has the names of its options."""
        self._look_up(words)
        return all(self._in_torch[word] for word in words)

    def _look_up(self, words: Iterable[str]) -> None:
        if new := sorted(set(words) - set(self._in_torch)):
            limits = Limits(_LOOKING_SECONDS, can_be_stopped=False)
            printed = self._case.interpreter.run(Plan(), limits, _QUOTED_IN_TORCH.format(words=new)).output.splitlines()
            self._in_torch |= {word: f"quoted {word}" in printed for word in new}

    def private_among(self, kept: Sequence[Constant], inventory: Inventory, are_needed: bool) -> list[Constant]:
        """All but torch's own words, and the names and error messages of the user's code that the fault needs."""
        given = {value for _, value in self._case.finding.setup.variables}

        def is_code(value: Constant) -> bool:
            if not isinstance(value, str) or _A_PLACE.search(value):
                return False
            is_own = are_needed and value in self.written and value not in given
            return bool(_EQUATION.fullmatch(value) or (is_own and (value in inventory.messages or _CODE.match(value))))

        others = [value for value in kept if not is_code(value)]
        words = {
            value: inventory.unknown_words(value)
            for value in others
            if isinstance(value, str) and not _A_PLACE.search(value)
        }
        self._look_up(word for own in words.values() for word in own)
        return [value for value in others if not (value in words and self.are_torchs(words[value]))]
