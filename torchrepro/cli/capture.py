"""`torchrepro capture`: observe here, so that a worker without the packages, weights or data can do the rest."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from torchrepro.cli.flags import Input, Json, Network, NoIsolation, Python, Quiet, Writable, with_job_options
from torchrepro.cli.run import foreground
from torchrepro.terminal import BAD_INPUT, fail, say

if TYPE_CHECKING:
    from torchrepro_minify.contract.options import JobOptions


@with_job_options
def capture(
    source: Input,
    options: "JobOptions",
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FILE", help="The upload to write.")] = Path(
        "capture.zip"
    ),
    python: Python = None,
    as_json: Json = False,
    quiet: Quiet = False,
    network: Network = False,
    writable: Writable = None,
    no_isolation: NoIsolation = False,
) -> None:
    """Observe a script with your packages, weights and data, and pack an upload that needs none of them.

    Exits 0 when a fault was packed, 2 on bad usage or input, 1 otherwise.
    """
    from torchrepro.access import access_from
    from torchrepro.cli.summary import print_summary
    from torchrepro.folder import check_writable
    from torchrepro.local import run_here
    from torchrepro_minify.contract.events import Event
    from torchrepro_minify.intake.archive import mebibytes

    if out.exists() and (not _is_capture(out) or out.resolve() == source.resolve()):
        fail(f"{out} exists, and is the input or is no earlier capture.\nGive --out a new file's name.", BAD_INPUT)
    check_writable(out.parent)
    access = access_from(network, writable, not no_isolation)
    with _held(out), foreground(quiet) as (progress, stop):

        def on_event(event: Event) -> None:
            if event.step != "intake":
                os.truncate(out, 0)  # An earlier capture must not pass for this one.
            progress(event)

        result = run_here(source, options, access, task="capture", python=python, on_event=on_event, stop=stop)
        if packed := result.artifacts.get("capture.zip"):
            out.write_bytes(packed)
    if as_json:
        typer.echo(result.report.model_dump_json(indent=2))
    else:
        print_summary(result)
    if not packed:
        fail(f"Nothing was packed: the verdict is {result.verdict}, and no candidate shows a fault of the compiler.")
    say(f"\nPacked {out} ({mebibytes(len(packed))}). Next: torchrepro submit {shlex.quote(str(out))}")


@contextmanager
def _held(out: Path) -> Iterator[None]:
    """The file is made at once, for its owner alone, so that another run finds it taken."""
    from torchrepro.folder import alone_at

    out.parent.mkdir(parents=True, exist_ok=True)
    with alone_at(out, os.O_WRONLY | os.O_CREAT):
        try:
            yield
        finally:
            if not out.stat().st_size:
                out.unlink()


def _is_capture(path: Path) -> bool:
    """Or the empty file that stands for one until it is packed."""
    import zipfile

    from torchrepro_minify.intake import CAPTURE_MARK

    try:
        with zipfile.ZipFile(path) as zipped:
            return CAPTURE_MARK in zipped.namelist()
    except (OSError, zipfile.BadZipFile):
        return path.is_file() and not path.stat().st_size
