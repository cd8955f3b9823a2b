"""The `torchrepro` command.

Each command's module imports what is slow (the engine, the server, Celery) inside its function, so that `--help`
and a usage error answer at once.
"""

from importlib.metadata import version
from typing import Annotated

import typer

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


def main() -> None:
    app(prog_name="torchrepro")
