"""A quick first look at a mutant, in a fork of a process that has imported everything.

Most mutants change nothing or crash at once, and a fresh interpreter would spend its time on imports. The fork runs
the whole torch with one function's code exchanged. What bites here is tried again on the broken copy, which decides.
"""

import gc
import importlib
import multiprocessing
import os
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType
from unittest import mock

from benchmarks.ground.broken import WHOLE
from benchmarks.ground.mutants import Mutant

_SECONDS = 90
"""A mutant that takes longer has probably made a loop endless."""
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["benchmarks.ground.warm"])


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    yield from (inner for part in code.co_consts if isinstance(part, CodeType) for inner in _codes(part))


def put_in(mutant: Mutant) -> dict[FunctionType, CodeType]:
    """Changes the torch that this process has loaded. Returns the code that each changed function had."""
    importlib.import_module(".".join(["torch", *Path(mutant.file).with_suffix("").parts]).removesuffix(".__init__"))
    text = (path := WHOLE / mutant.file).read_text()
    old, new = (_codes(compile(source, path, "exec")) for source in (text, mutant.applied_to(text)))
    changed = {before: after for before, after in zip(old, new, strict=False) if before != after}
    gc.unfreeze()
    before = {}
    for function in gc.get_objects():
        is_of_the_file = type(function) is FunctionType and function.__code__.co_filename == str(path)
        if is_of_the_file and (code := changed.get(function.__code__)):
            before[function], function.__code__ = function.__code__, code
    return before


def _observe(mutant: Mutant, words: list[str]) -> None:
    from benchmarks.ground import observe

    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    put_in(mutant)
    observe.main(*words)


def runs(mutant: Mutant, words: list[str], variables: dict[str, str]) -> bool | None:
    """Whether `observe.py` ends well with these arguments, or None if it does not end."""
    fork = _FORKS.Process(target=_observe, args=(mutant, words))
    with mock.patch.dict(os.environ, variables):
        fork.start()
    fork.join(_SECONDS)
    if fork.exitcode is None:
        fork.kill()
        return None
    return fork.exitcode == 0
