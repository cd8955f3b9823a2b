"""`torchrepro run`: the whole job in the foreground."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event
from typing import TYPE_CHECKING

from torchrepro.cli.flags import (
    DEFAULT_OUT,
    Input,
    Json,
    Network,
    NoIsolation,
    Out,
    Project,
    Python,
    Quiet,
    Writable,
    with_job_options,
)

if TYPE_CHECKING:
    from torchrepro.cli.progress import Progress
    from torchrepro_minify.contract.options import JobOptions

STOPPING = "Stopping: finishing with the best result so far. Press Ctrl-C again to abort."


@with_job_options
def run(
    source: Input,
    options: "JobOptions",
    out: Out = DEFAULT_OUT,
    python: Python = None,
    project: Project = None,
    as_json: Json = False,
    quiet: Quiet = False,
    network: Network = False,
    writable: Writable = None,
    no_isolation: NoIsolation = False,
) -> None:
    """Diagnose, shrink and cure a script on this machine, with no service. None of your files changes.

    Ctrl-C gives the best repro so far. Exits 0 on any verdict but inconclusive, 2 on bad usage or input, 1 otherwise.
    """
    from torchrepro.access import access_from
    from torchrepro.cli.summary import finish
    from torchrepro.folder import OutFolder
    from torchrepro.local import run_here

    access = access_from(network, writable, not no_isolation)
    with foreground(quiet) as (progress, stop):
        folder = OutFolder(out, progress.say)
        result = run_here(
            source, options, access, python=python, project=project, out=folder, on_event=progress, stop=stop
        )
    finish(result, out, as_json=as_json)


@contextmanager
def foreground(quiet: bool) -> Iterator[tuple["Progress", Event]]:
    from torchrepro.cli.interrupts import leaving_no_children, winding_up
    from torchrepro.cli.progress import Progress

    with (
        Progress(quiet=quiet) as progress,
        leaving_no_children(),
        winding_up(lambda: progress.say(STOPPING), also_on_terminate=True) as stop,
    ):
        yield progress, stop
