"""`torchrepro submit` and `fetch`: a job on the service at `TORCHREPRO_URL`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from torchrepro.cli.flags import DEFAULT_OUT, Input, Json, Out, Quiet, Url, with_job_options
from torchrepro.terminal import fail, reporting_errors, say

if TYPE_CHECKING:
    from torchrepro.cli.progress import Progress
    from torchrepro.client import Client
    from torchrepro.job import Job
    from torchrepro_minify.contract.options import JobOptions


@with_job_options
def submit(
    source: Input,
    options: "JobOptions",
    out: Out = DEFAULT_OUT,
    url: Url = None,
    wait: Annotated[bool, typer.Option(help="With --no-wait, print the job's id and leave it to run.")] = True,
    reuse: Annotated[bool, typer.Option(help="With --no-reuse, run even an upload that was run before.")] = True,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Upload to a service, show the job's progress and save its artifacts. Sends TORCHREPRO_TOKEN.

    Ctrl-C gives the best repro so far. Exits 0 on any verdict but inconclusive, 2 on bad usage or input, 1 otherwise.
    """
    from torchrepro.client import Client
    from torchrepro.folder import OutFolder
    from torchrepro.packing import pack
    from torchrepro_minify.draft.text import plural
    from torchrepro_minify.intake.archive import mebibytes

    with Client(url) as client:
        if wait:
            OutFolder(out).check(source)
        package = pack(source)
        for note in package.notes:
            say(note)
        if not quiet:
            files = f"{plural(len(package.sizes), 'file')}, " if package.sizes else ""
            say(f"Uploading {package.name} ({files}{mebibytes(len(package.data))})")
        job = client._upload(package, options, reuse)
        if not quiet:
            say(f"Job {client.url}/jobs/{job.id}")
        if wait:
            _follow(client, job, out, as_json=as_json, quiet=quiet, owned=True)
        else:
            _say_if_reused(job)
            typer.echo(job.model_dump_json(indent=2) if as_json else job.id)


def fetch(
    job_id: Annotated[str, typer.Argument(metavar="JOB", help="The job's id.")],
    out: Out = DEFAULT_OUT,
    url: Url = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Wait for a job that is already on the service, and save its artifacts. Ctrl-C leaves the job running."""
    from torchrepro.client import Client
    from torchrepro.folder import check_writable

    with reporting_errors(), Client(url) as client:
        check_writable(out)
        _follow(client, client.job(job_id), out, as_json=as_json, quiet=quiet, owned=False)


def _follow(client: "Client", job: "Job", out: Path, *, as_json: bool, quiet: bool, owned: bool) -> None:
    from contextlib import nullcontext

    from torchrepro.cli.interrupts import winding_up
    from torchrepro.cli.progress import Progress
    from torchrepro.cli.summary import finish
    from torchrepro.errors import ServiceError
    from torchrepro.folder import OutFolder
    from torchrepro_minify.contract.wording import with_flags

    folder = OutFolder(out, say)
    folder.clear()
    try:
        with (
            Progress(quiet=quiet or job.reused_from is not None) as progress,
            winding_up(lambda: _stop(client, job, progress), also_on_terminate=False) if owned else nullcontext(),
        ):
            for event in client.events(job, on_status=lambda now: progress.waiting(_waiting_for(now))):
                progress(event)
        job = client.wait(job)
    except (KeyboardInterrupt, ServiceError):
        say(f"The job may still be running. To come back to it: torchrepro fetch {job.id}")
        raise
    result = client.result(job)
    folder.save(result.artifacts)
    if job.bug_id is not None and not quiet:
        say(f"Bug {client.url}/bugs/{job.bug_id}")
    _say_if_reused(job)
    finish(result, out, as_json=as_json)
    if job.error:
        fail(with_flags(f"{job.error.cause}\n{job.error.mend}"))


def _say_if_reused(job: "Job") -> None:
    if job.reused_from:
        say(f"Nothing was run: this is the result of the identical job {job.reused_from}. --no-reuse runs it again.")


def _waiting_for(job: "Job") -> str | None:
    if job.status != "queued":
        return None
    return job.waiting_reason or f"Queued at place {job.queue_position or 1}"


def _stop(client: "Client", job: "Job", progress: "Progress") -> None:
    from torchrepro.errors import ServiceError

    try:
        if client.job(job).status == "queued":
            client.cancel(job)
        else:
            progress.say("Stopping: finishing with the best result so far. Press Ctrl-C again to stop waiting.")
            client.finish(job)
    except ServiceError as error:
        progress.say(str(error))
