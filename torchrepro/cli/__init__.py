"""The `torchrepro` command.

Each command's module imports what is slow (the engine, the server, Celery) inside its function, so that `--help`
and a usage error answer at once.
"""

from importlib.metadata import version
from typing import Annotated

import typer

from torchrepro.cli import bisect, bugs, capture, run, runtimes, service, submit, tokens
from torchrepro.cli.flags import JobCommand
from torchrepro_minify.contract.collector import spare_the_collector

app = typer.Typer(
    help="Turn a script that misbehaves under torch.compile into a short, verified repro.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"torchrepro {version('torchrepro')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


for job_command in (run.run, capture.capture, submit.submit):
    app.command(cls=JobCommand, rich_help_panel="Jobs")(job_command)
app.command(rich_help_panel="Jobs")(submit.fetch)
app.command(rich_help_panel="Versions")(bisect.bisect)
app.add_typer(runtimes.app, name="runtime", rich_help_panel="Versions")
app.add_typer(bugs.app, name="bugs", rich_help_panel="Triage")
for command in (service.serve, service.api, service.worker, service.migrate, service.doctor):
    app.command(rich_help_panel="Running the service")(command)
app.add_typer(tokens.app, name="token", rich_help_panel="Running the service")


def main() -> None:
    spare_the_collector()
    app(prog_name="torchrepro")
