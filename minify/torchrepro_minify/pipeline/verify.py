"""Proof from fresh interpreters, for the very text that ships."""

import ast
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from torchrepro_minify.contract.parsing import parse
from torchrepro_minify.draft.text import trim_log
from torchrepro_minify.frontends.frontend import Frontend
from torchrepro_minify.runtime.interpreter import REPRO_NAME, Interpreter
from torchrepro_minify.runtime.run import Run
from torchrepro_minify.runtime.watch import Limits
from torchrepro_minify.search.prober import EAGER
from torchrepro_minify.symptoms.failure import Failure
from torchrepro_minify.wire.records import ReadOutside

_GRACE_SECONDS = 90
"""How long after the budget verification may still run. The service kills a job 120 s after it."""
_VARYING_RUNS = 3
_LOG_CHARACTERS, _LOG_LINES = 30_000, 300
_UNLOADED = re.compile(r"(?m)^AttributeError: module '(torch[\w.]*)' has no attribute '(\w+)'")
_OUTCOMES = {"passes": "passed", "differs": "failed in another way", "unknown": "did not end in time"}


@dataclass(frozen=True)
class Proof:
    runs: int
    failures: int
    caveat: str | None
    failing: Run | None
    unloaded: str | None = None
    """A part of torch that the text names without importing it. The warm parent has it, so no probe could tell."""

    @property
    def verified(self) -> bool:
        return self.caveat is None

    @property
    def log(self) -> str:
        return placeless(trim_log(self.failing.output, _LOG_CHARACTERS, _LOG_LINES)) if self.failing else ""


def placeless(text: str) -> str:
    """Dynamo prints the repro's path after a `#`, cut off at any letter. Python prints it in quotes."""
    return re.sub(rf'(?:(?<=")[^"\n]*|(?<=# )[^#"\n]*|[^\s"\']*)/{re.escape(REPRO_NAME)}', REPRO_NAME, text)


def named_files(text: str) -> list[str]:
    """The files of this machine that the source names by their whole path."""
    strings = [node.value for node in ast.walk(parse(text)) if isinstance(node, ast.Constant)]
    paths = [value for value in strings if isinstance(value, str) and re.match(r"~?/(?!proc/|sys/)[^\0]*$", value)]
    return [path for path in paths if os.path.isfile(os.path.expanduser(path))]  # noqa: PTH111, PTH113


def _outside_files(text: str, control: Run) -> list[str]:
    """Native code opens files unseen, so a path in the text counts as well."""
    return [record.path for record in control.all(ReadOutside)] + named_files(text)


def verify(
    interpreter: Interpreter,
    text: str,
    failure: Failure,
    frontend: Frontend,
    has_margin: Callable[[], bool] | None = None,
) -> Proof:
    def run(text: str, env: dict[str, str]) -> Run:
        return interpreter.run_plainly(text, Limits(max(1, interpreter.progress.left + _GRACE_SECONDS)), env)

    with ThreadPoolExecutor(1 if failure.is_measured or interpreter.facts.cuda else 2) as pool:
        margin = pool.submit(has_margin) if has_margin else None
        control, *runs = pool.map(run, [frontend.control_text(text), text], [EAGER, {}])
    while failure.varies and control.passed and len(runs) < _VARYING_RUNS and interpreter.progress.left > 0:
        runs.append(run(text, {}))
    failing, caveat = [item for item in runs if failure.same(item)], None
    if not failing:
        caveat = (
            f"It showed the fault during the search, but {_OUTCOMES[failure.result(runs[0])]} in a fresh interpreter."
        )
    elif not control.passed:
        caveat = f"It fails in a fresh interpreter, but {frontend.control_words}."
    elif margin and not margin.result():
        caveat = "It fails in a fresh interpreter, but so narrowly that it could pass on a faster machine."
    elif files := _outside_files(text, control):
        caveat = f"It reads the file {Path(files[0]).name} by its path here, so it does not stand alone."
    unloaded = None if control.passed else _UNLOADED.search(control.output)
    return Proof(len(runs), len(failing), caveat, next(iter(failing), None), unloaded and ".".join(unloaded.groups()))
