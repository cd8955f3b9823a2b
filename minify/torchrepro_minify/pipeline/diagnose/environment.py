"""A script that fails without the compiler too: is it wrong, or does it lack something here?"""

import ast
import re
import signal

from torchrepro_minify.contract.report import Error, Report
from torchrepro_minify.diagnose.identity import headline
from torchrepro_minify.runtime.places import innermost, spoken
from torchrepro_minify.runtime.cuda_mapping import lacks_cuda
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.runtime.run import Record, Run
from torchrepro_minify.runtime.watch import Limits

_CAPTURE = "Run `torchrepro capture` where the script works, and upload what it writes."
_NETWORK = re.compile(
    r"name resolution|Network is unreachable|Name or service not known|couldn't connect|Max retries exceeded"
    r"|Connection refused|ConnectError|LocalEntryNotFoundError|URLError"
)
_OUT_OF_MEMORY = re.compile(r"\bMemoryError|OutOfMemoryError|can't allocate memory|not enough memory")
_CHILD_ERROR = re.compile(r"(?m)^(?:\[rank\d+\]: )?(\w+(?:Error|Exception)): (.*)")


def is_missing_toolchain(error: Record) -> bool:
    return error["type"] in ("InvalidCxxCompiler", "TritonMissing") or "Python.h: No such file" in error["message"]


def _missing_modules(runs: Runs, first: str) -> list[str]:
    """All at once, so that the user need not come back for each. Imports in a `try` or a function may be optional."""
    statements = [node for source in runs.project.sources.values() for node in source.tree.body]
    names = [alias.name for node in statements if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module or "" for node in statements if isinstance(node, ast.ImportFrom) and not node.level]
    own = {part for path in runs.project.sources for part in (path.stem, path.parent.name)}
    modules = sorted({name.partition(".")[0] for name in names} - own)
    result = runs.observer.run("plain", Limits(60), task="find_missing", details={"modules": modules}).result
    return list(dict.fromkeys([first, *(result["missing"] if result else ())]))


def _needs(runs: Runs, run: Run, text: str) -> tuple[str, list[str]] | None:
    if module := re.search(r"ModuleNotFoundError: No module named '([\w.]+)'", text):
        modules = _missing_modules(runs, module[1])
        return f"the package{'s' * (len(modules) > 1)} {', '.join(modules)}", modules
    if lacks_cuda(run):
        return "a CUDA device", ["a CUDA device"]
    if _NETWORK.search(text):
        return "the network", ["the network"]
    if file := re.search(r"FileNotFoundError: (?:.*?: '(.+)'|(.+))", text):
        name = (file[1] or file[2]).replace(f"{runs.project.root}/", "")
        return f"the file {name}", [name]
    if run.ending == "memory" or run.status == -signal.SIGKILL or _OUT_OF_MEMORY.search(text):
        return "more memory", ["memory"]
    if "EOFError: EOF when reading a line" in text:
        return "a terminal to read from", ["a terminal"]
    return None


def _error_of(run: Run, fatal: Record | None) -> Error:
    if fatal is None:
        killed = run.status is not None and run.status < 0
        kind = signal.Signals(-(run.status or 0)).name if killed else f"exit status {run.status}"
        return Error(type=kind, message=run.output.strip().rpartition("\n")[2][:500], traceback=run.output[-8000:])
    error = fatal["error"]
    if error["type"] in ("ProcessRaisedException", "ChildFailedError") and (inner := _CHILD_ERROR.search(run.output)):
        return Error(type=inner[1], message=inner[2], traceback=run.output[-8000:])
    return Error(type=error["type"], message=headline(error["message"])[:2000], traceback=error["text"])


def missing_toolchain(runs: Runs) -> Report | None:
    errors = (record["error"] for record in runs.compiled.all("error"))
    if (error := next(filter(is_missing_toolchain, errors), None)) is None:
        return None
    name = "triton" if error["type"] == "TritonMissing" else "g++ and the Python headers"
    summary = f"torch.compile needs {name}, which this machine lacks. `torchrepro doctor` says what to install."
    return Report(verdict="needs_environment", summary=summary, missing=[name])


def failure_in_eager(runs: Runs) -> Report:
    run = runs.eager
    fatal = run.first("fatal")
    error = _error_of(run, fatal)
    location = innermost(runs.project, fatal["error"]["outer_frames"]) if fatal else None
    if needs := _needs(runs, run, f"{error.traceback}\n{error.type}: {error.message}"):
        summary = f"The script needs {needs[0]}, which it does not have here. {_CAPTURE}"
        return Report(verdict="needs_environment", summary=summary, location=location, error=error, missing=needs[1])
    what = f"{error.type}: {' '.join(error.message.split())[:300]}".removesuffix(": ").removesuffix(".")
    summary = f"The script fails without torch.compile too{spoken(location)}: {what}."
    names = runs.project.undefined_names() if error.type == "NameError" else []
    if len(names) > 1:
        summary += " Never defined: " + "; ".join(f"`{name}`{spoken(place)}" for name, place in names[:30]) + "."
    if "usage:" in run.output and fatal is None:
        summary += " Give its arguments with the option `args`."
    return Report(verdict="script_error", summary=summary, location=location, error=error)
