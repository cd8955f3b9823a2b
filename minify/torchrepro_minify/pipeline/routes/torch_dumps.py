"""Makes one of torch's own dumps fit to hand to its maintainers.

As torch writes it, a dump names folders of this machine, hashes of the real inputs and the user's environment. Run, it
starts the minifier, which writes a `repro.py` of its own over ours.
"""

import ast
from collections.abc import Callable

from torchrepro_minify.candidates.constants.finding import Inventory, rewritten
from torchrepro_minify.candidates.constants.inventing import stand_ins
from torchrepro_minify.candidates.text import formatted
from torchrepro_minify.contract.parsing import parse
from torchrepro_minify.pipeline.routes.variables import Variables, with_variables
from torchrepro_minify.pipeline.routes.vocabulary import Vocabulary
from torchrepro_minify.runtime.run import Run
from torchrepro_minify.symptoms.failure import Failure
from torchrepro_minify.wire.records import Fatal

_ACCURACY_LEVEL = 4
"""The level at which torch compares results, and does not wait for an error."""
_APART = """
import os, sys, tempfile
if sys.argv[1:]:  # torch's commands, such as `minify`, write a repro.py into the working folder.
    os.chdir(tempfile.mkdtemp(prefix="minifier-", dir="."))
"""


def _compares(failure: Failure) -> bool:
    return (failure.torch_settings() or ("", 0))[1] == _ACCURACY_LEVEL


def _is_of_this_machine(statement: ast.stmt) -> bool:
    """It sets a variable, a folder, or what made torch dump."""
    if not isinstance(statement, ast.Assign):
        return ast.unparse(statement).startswith("os.environ.pop")
    target, value = ast.unparse(statement.targets[0]), getattr(statement.value, "value", None)
    return target.startswith("os.environ") or ".repro_" in target or (isinstance(value, str) and "/" in value)


def _runnable(dump: str, failure: Failure) -> str:
    """It shows the fault once, on random inputs."""
    tree = parse(dump)
    tree.body = [statement for statement in tree.body if not _is_of_this_machine(statement)]
    wanted = {"command": "run", "save_dir": None, "check_str": None, "accuracy": _compares(failure)}
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        if (name := ast.unparse(call.func)) == "reader.storage":
            call.args[0] = ast.Constant(None)
        for keyword in call.keywords if name == "run_repro" else ():
            keyword.value = ast.Constant(wanted[keyword.arg]) if keyword.arg in wanted else keyword.value
    return ast.unparse(tree)


def _with_made_up_constants(text: str, words: Vocabulary) -> str:
    """ATen's operators take sizes and strides as lists."""
    inventory = Inventory.of([text])
    lists = [node.elts for node in ast.walk(parse(text)) if isinstance(node, ast.List)]
    inventory.sizes.update(size for items in lists for item in items if type(size := getattr(item, "value", "")) is int)
    private = words.private_among(inventory.telling(words.written), inventory, are_needed=False)
    return rewritten(text, stand_ins(private, inventory)[0])


def _shown(text: str, failure: Failure, run: Callable[[str], Run], variables: Variables) -> str | None:
    text = formatted(with_variables(_APART + text, variables))
    done = run(text)
    if _compares(failure):
        return text if any(record.error.type.endswith("AccuracyError") for record in done.all(Fatal)) else None
    return text if failure.at_another_stage().same(done) else None


def of_the_repro(dump: str, failure: Failure, run: Callable[[str], Run], variables: Variables) -> str | None:
    """None unless a run of the very text that is returned has shown the failure."""
    return _shown(_runnable(dump, failure), failure, run, variables)


def of_the_script(dump: str, failure: Failure, run: Callable[[str], Run], words: Vocabulary) -> str | None:
    """Likewise, with made-up constants in place of all of the script's."""
    return _shown(_with_made_up_constants(_runnable(dump, failure), words), failure, run, ())
