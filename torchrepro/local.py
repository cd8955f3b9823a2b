"""Runs a job on this machine, with no service."""

import os
import re
import shlex
import shutil
import sys
import threading
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Literal

from torchrepro.folder import OutFolder
from torchrepro.result import Result
from torchrepro_minify.contract.errors import BadInputError, quoted
from torchrepro_minify.contract.events import Event
from torchrepro_minify.contract.options import JobOptions
from torchrepro_minify.contract.spec import Access, JobSpec, UnpackLimits
from torchrepro_minify.intake import listed_artifacts
from torchrepro_minify.isolation.scratch import scratch as new_scratch

_NO_LIMITS = UnpackLimits(max_bytes=sys.maxsize, max_files=sys.maxsize)


def run_here(
    source: Path,
    options: JobOptions,
    access: Access,
    *,
    task: Literal["minify", "capture"] = "minify",
    python: str | None = None,
    project: Path | None = None,
    out: OutFolder | None = None,
    on_event: Callable[[Event], None] | None = None,
    stop: threading.Event | None = None,
) -> Result:
    """`out` gets the repro as soon as it is verified, so that aborting the rest of the job does not lose it."""
    interpreter, others = _runtimes(options.runtime, python)
    _check_paths_in_args(project or source, options)
    if out:
        out.check(source)

    from torchrepro_minify.job import run_job  # Those who only talk to a service never load the engine.

    with out.held() if out else nullcontext(), new_scratch("torchrepro-") as scratch:
        spec = JobSpec(
            task=task,
            input=source.absolute(),
            out=scratch / "out",
            work=scratch / "work",
            python=interpreter,
            project=project and project.absolute(),
            options=options,
            other_runtimes=others,
            access=access,
            leftovers=scratch,
            resume=_left_in(out, scratch),
            unpack_limits=_NO_LIMITS,
        )
        spec.out.mkdir()
        spec.work.mkdir()
        stale = out

        def emit(event: Event) -> None:
            nonlocal stale
            # An earlier job's results outlive a typing mistake, and nothing more.
            if stale and event.step != "intake":
                stale.clear()
                stale = None
            if out and event.kind == "published":
                out.save(_artifacts(spec.out))
            if on_event:
                on_event(event)

        report = run_job(spec, emit, stop or threading.Event())
        result = Result(report, _artifacts(spec.out))
        if out:
            out.save(result.artifacts)
    return result


def _runtimes(name: str | None, python: str | None) -> tuple[Path, dict[str, Path]]:
    """The job's interpreter, and the others of this machine, on which its repro is tried."""
    from torchrepro_worker.kept_runtimes import kept

    known = {"default": Path(sys.executable)} | {own: wanted.python for own, wanted in kept().items()}
    if name and python:
        raise BadInputError("--runtime and --python both name the environment.", "Give one of them.")
    if name and name not in known:
        raise BadInputError(
            f"There is no runtime {quoted(name)} on this machine, only: {', '.join(known)}.",
            "Add it with `torchrepro runtime add`, or use --python PATH.",
        )
    chosen = known[name] if name else find_interpreter(python)
    return chosen, {own: path for own, path in known.items() if path != chosen and (name or own != "default")}


def _left_in(out: OutFolder | None, scratch: Path) -> Path | None:
    """A copy of the capture that the folder's last job left, since the folder is about to be cleared."""
    if out and "capture.zip" in listed_artifacts(out.path) and (out.path / "capture.zip").is_file():
        return Path(shutil.copy(out.path / "capture.zip", scratch))
    return None


def _check_paths_in_args(source: Path, options: JobOptions) -> None:
    """A script runs in its own folder, where a path that the user typed from another one leads nowhere."""
    folder = source if source.is_dir() else source.parent
    if not source.exists() or (source.is_file() and source.suffix not in (".py", ".ipynb")):
        return
    for word in shlex.split(options.args):
        path = word.rpartition("=")[2]
        if re.search("[./]", path) and os.path.lexists(path) and not os.path.lexists(folder / path):
            project = "" if source.is_dir() else f", or give the project: . --entry {shlex.quote(str(source))}"
            raise BadInputError(
                f"The argument {quoted(path)} is a path from here, but the script runs in {quoted(str(folder))}.",
                f"Make the path absolute{project}.",
            )


def _artifacts(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in sorted(folder.glob("[!.]*")) if path.is_file()}


def find_interpreter(python: str | None) -> Path:
    """Never resolved: a virtual environment's `python` is a link to an interpreter that lacks its packages."""
    if python is None:
        return Path(sys.executable)
    python = os.path.expanduser(python)  # noqa: PTH111 - a bare name must stay one, to be looked up on PATH
    if found := shutil.which(python) or shutil.which(Path(python, "bin", "python")):
        return Path(found).absolute()
    raise BadInputError(
        f"{quoted(python)} is not a Python interpreter or a virtual environment.",
        "Give --python the path of one that has torch, such as .venv/bin/python.",
    )
