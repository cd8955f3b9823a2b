"""A script as a repro: with the check that makes its fault an exit status."""

import re
from collections.abc import Callable, Sequence

from torchrepro_minify.candidates.sketch import SEED, Sides, indented
from torchrepro_minify.candidates.source.script import IMPORTS, Script
from torchrepro_minify.candidates.source.twice import run_twice
from torchrepro_minify.candidates.text import draws_random_numbers, with_imports
from torchrepro_minify.contract.parsing import parse
from torchrepro_minify.wire.differences import Difference


def _draws_in_python(text: str) -> bool:
    """A generator of the script's own has its own seed."""
    return "import random" in text and bool(re.search(r"(?<![\w.])random\.(?!Random\b)", text))


class SourceSketch:
    def __init__(self, script: Script) -> None:
        self._text = script.text
        self._imports = [part.text for part in script.parts if part.kind in IMPORTS]
        self._rest = [part.text for part in script.parts if part.kind not in IMPORTS]

    def _seeds(self) -> list[str]:
        text = self._text
        wanted = {SEED: draws_random_numbers(text), "random.seed(0)": _draws_in_python(text)}
        wanted["np.random.seed(0)"] = bool(re.search(r"np\.random\.(?!default_rng)", text))
        return [line for line, is_needed in wanted.items() if is_needed and line.partition("(")[0] not in text]

    def _file(self, lines: list[str]) -> str:
        return with_imports("\n".join([*self._imports, "", *self._seeds(), *lines, ""]))

    def plain(self, lead: Sequence[str] = (), eager_first: bool = False) -> str:
        return self._file([*lead, *self._rest])

    def measuring(self, check: Callable[[Sides], list[str]]) -> str:
        call = ["with torch.compiler.set_stance(stance):", *indented(self._rest[-1:] or ["pass"])]
        sides = Sides("stance", call, '"force_eager"', '"default"', "cuda" in self._text)
        return self._file([*self._rest[:-1], *check(sides)])

    def comparing(self, difference: Difference) -> str | None:
        lines = run_twice(parse(self.plain()), difference)
        return with_imports("\n".join([*lines, ""])) if lines else None
