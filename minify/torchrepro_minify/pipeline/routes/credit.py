"""Says which libraries a repro needs, and whose code it holds."""

import keyword
import re
from collections.abc import Iterable, Mapping

from torchrepro_minify.runtime.interpreter import Interpreter
from torchrepro_minify.runtime.watch import Limits
from torchrepro_minify.wire.plan import Plan
from torchrepro_minify.wire.records import Installed

_FEW_LINES = 3
"""As many as anyone would write the same way."""
_ANYONES = {*keyword.kwlist, "self", "cls", "torch", "fn", "super", "__init__"}
_LOOKING_SECONDS = 60


def _words(text: str) -> list[set[str]]:
    lines = (line for line in text.splitlines() if not line.lstrip().startswith(("import ", "from ", "#")))
    return [words for line in lines if (words := set(re.findall(r"[^\W\d]\w+", line)) - _ANYONES)]


def lenders(repro: str, borrowed: Mapping[str, str]) -> tuple[str, ...]:
    """The libraries of which more than a few lines are left. A line that was cut down still has only its own words."""

    def count(code: str) -> int:
        theirs = _words(code)
        return sum(any(words <= own for own in theirs) for words in _words(repro))

    return tuple(library for library, code in borrowed.items() if count(code) > _FEW_LINES)


def installed(modules: Iterable[str], interpreter: Interpreter) -> Installed:
    """As the runtime has them, which need not be as the controller does."""
    unknown = Installed({module: module for module in modules}, {})
    if not unknown.requirements:
        return unknown
    plan = Plan(task="installed", modules=list(unknown.requirements))
    found = interpreter.run(plan, Limits(_LOOKING_SECONDS, can_be_stopped=False)).first(Installed) or unknown
    return Installed(unknown.requirements | found.requirements, found.licences)


def credit(library: str, found: Installed) -> str:
    licence = f", under its licence ({found.licences[library]})" if library in found.licences else ", under its licence"
    return f"Some lines of the repro are adapted from {found.requirements[library].replace('==', ' ')}{licence}."
