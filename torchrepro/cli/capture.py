"""`torchrepro capture`: observe here, so that a worker without the packages, weights or data can do the rest."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from torchrepro.cli.flags import Input, Json, Python, Quiet, with_job_options
from torchrepro.cli.run import foreground
from torchrepro.cli.terminal import BAD_INPUT, fail, say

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
) -> None:
    """Observe a script with your packages, weights and data, and pack an upload that needs none of them.

    Exits 0 when a fault was packed, 2 on bad usage or input, 1 otherwise.
    """
    from torchrepro.cli.summary import print_summary
    from torchrepro.folder import check_writable
    from torchrepro.local import run_here
    from torchrepro_minify.contract.events import Event
    from torchrepro_minify.intake.archive import mebibytes

    if out.exists() and (not _is_capture(out) or out.resolve() == source.resolve()):
        fail(f"{out} exists, and is the input or is no earlier capture.\nGive --out a new file's name.", BAD_INPUT)
    check_writable(out.parent)
    with foreground(quiet) as (progress, stop):

        def on_event(event: Event) -> None:
            if event.step != "intake":
                out.unlink(missing_ok=True)  # An earlier capture must not pass for this one.
            progress(event)

        result = run_here(source, options, task="capture", python=python, on_event=on_event, stop=stop)
    packed = result.artifacts.get("capture.zip")
    if packed:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_bytes(packed)
    if as_json:
        typer.echo(result.report.model_dump_json(indent=2))
    else:
        print_summary(result)
    if not packed:
        fail(f"Nothing was packed: the verdict is {result.verdict}, and no candidate shows a fault of the compiler.")
    say(f"\nPacked {out} ({mebibytes(len(packed))}). Next: torchrepro submit {shlex.quote(str(out))}")


def _is_capture(path: Path) -> bool:
    import zipfile

    from torchrepro_minify.intake import CAPTURE_MARK

    try:
        with zipfile.ZipFile(path) as zipped:
            return CAPTURE_MARK in zipped.namelist()
    except (OSError, zipfile.BadZipFile):
        return False
