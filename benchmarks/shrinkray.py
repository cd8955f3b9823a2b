"""Shrink Ray, a general reducer, beside the source route, in CPU seconds of the whole process tree.

It starts from the user's script and is given the engine's own test of a candidate, with forks of the same warm parent.
Its time includes the diagnosis from which that test comes, and no verification. It needs Python 3.12, so it is
installed apart. Its edits of the script run with no sandbox.
"""

import argparse
import ast
import contextlib
import json
import math
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingUnixStreamServer

import psutil

from benchmarks.corpus import run_case, source_of, tree_seconds
from torchrepro_minify import intake
from torchrepro_minify.candidates.source.script import Script
from torchrepro_minify.candidates.text import count_lines
from torchrepro_minify.contract.options import JobOptions
from torchrepro_minify.contract.spec import UnpackLimits
from torchrepro_minify.pipeline.diagnose.verdict import diagnose
from torchrepro_minify.pipeline.routes.reduced import prepare
from torchrepro_minify.runtime.interpreter import Interpreter
from torchrepro_minify.runtime.observer import Observer
from torchrepro_minify.runtime.progress import Progress
from torchrepro_minify.search.prober import Prober

Test = Callable[[bytes], bool]


def the_engines_test(script: Path, interpreter: Interpreter) -> Test:
    options = JobOptions()
    project = intake.prepare(script, options, interpreter.work, UnpackLimits())
    finding = diagnose(Observer(project, options, interpreter))
    failure, prober = finding.failure, Prober(interpreter, finding.frontend.control)
    if failure is None:
        raise RuntimeError(f"{script} has no fault to reduce.")
    prepare(prober, failure, finding.setup)
    prober.until = math.inf

    def shows_it(candidate: bytes) -> bool:
        try:
            ast.parse(text := candidate.decode())
        except (SyntaxError, ValueError):
            return False
        return failure.shown_by(finding.frontend.source_sketch(Script(text)), prober) is not None

    return shows_it


@contextlib.contextmanager
def as_a_command(test: Test, socket: Path) -> Iterator[str]:
    """A command that exits 0 if its standard input passes the test."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            passes = test(self.rfile.read(int(self.headers["Content-Length"])))
            with contextlib.suppress(ConnectionError):  # Shrink Ray gives up on slow candidates.
                self.send_response_only(HTTPStatus.OK if passes else HTTPStatus.NOT_ACCEPTABLE)
                self.end_headers()

    with ThreadingUnixStreamServer(str(socket), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield shlex.join(["curl", "-sf", "--unix-socket", str(socket), "--data-binary", "@-", "http://localhost/"])
        finally:
            server.shutdown()


def shrink(script: Path, shrinkray: Path, kept: Path, cap: float, target: int) -> dict[str, object]:
    """`target` is a number of lines, at which the time is noted too."""
    before, at_target = tree_seconds(psutil.Process()), None
    kept.write_bytes(script.read_bytes())
    with tempfile.TemporaryDirectory() as name:
        progress = Progress(JobOptions().budget, lambda _: None, threading.Event())
        with (
            contextlib.closing(Interpreter(Path(sys.executable), Path(name), progress)) as parent,
            as_a_command(the_engines_test(script, parent), Path(name, "test")) as command,
        ):
            flags = ["--ui", "basic", "--parallelism", "1", "--no-history", "--input-type", "stdin", "--timeout", "60"]
            reducer = subprocess.Popen(
                [shrinkray, *flags, command, kept], cwd=name, stdout=subprocess.DEVNULL, start_new_session=True
            )
            while (used := tree_seconds(psutil.Process()) - before) < cap and reducer.poll() is None:
                if at_target is None and 0 < count_lines(kept.read_text(errors="replace")) <= target:
                    at_target = round(used)
                time.sleep(1)
            if reducer.poll() is None:
                os.killpg(reducer.pid, signal.SIGKILL)
            elif reducer.returncode:
                raise RuntimeError(f"Shrink Ray ended with status {reducer.returncode}.")
            reducer.wait()
    lines = count_lines(kept.read_text(errors="replace"))
    return {"cpu_seconds": round(used), "finished": used < cap, "lines": lines, "as_short_after": at_target}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, metavar="CORPUS_DIR")
    parser.add_argument("cases", nargs="+", metavar="CASE")
    parser.add_argument("--shrinkray", type=Path, required=True, help="its executable")
    parser.add_argument("--out", type=Path, default=Path("build/shrinkray"))
    parser.add_argument("--cap", type=float, default=900, help="CPU seconds for Shrink Ray")
    arguments = parser.parse_args()
    corpus, out = arguments.corpus.resolve(), arguments.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    for name in arguments.cases:
        ours = run_case(corpus / name, out / name, [])
        kept = out / f"{name}.py"
        theirs = shrink(source_of(corpus / name), arguments.shrinkray.absolute(), kept, arguments.cap, ours["lines"])
        print(f"{name}: {ours['cpu_seconds']} s, {ours['lines']} lines; Shrink Ray: {json.dumps(theirs)}", flush=True)


if __name__ == "__main__":
    main()
