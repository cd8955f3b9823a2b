"""`torchrepro runtime`: the torch environments that workers offer, and that `run` and `bisect` can use."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from torchrepro.terminal import fail, reporting_errors, say

app = typer.Typer(help="Build and keep torch environments on this machine.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(metavar="NAME")]


@contextmanager
def _mendable() -> Iterator[None]:
    from torchrepro_worker.errors import SetupError

    with reporting_errors():
        try:
            yield
        except SetupError as error:
            fail(f"{error.cause}\n{error.mend}")


@app.command()
def add(
    name: Name,
    requirements: Annotated[
        list[str] | None, typer.Argument(metavar="REQUIREMENT...", help="For pip, as torch==2.14.1.")
    ] = None,
    index_url: Annotated[str | None, typer.Option(metavar="URL", help="For pip.")] = None,
    python: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="The interpreter to build on or, with no requirement, to take as it is."),
    ] = None,
) -> None:
    """Build an environment, or take an existing one. This machine's workers offer it once they are idle."""
    from torchrepro.local import find_interpreter
    from torchrepro_worker import kept_runtimes, runtimes

    with _mendable():
        wanted = kept_runtimes.add(
            name, requirements or [], find_interpreter(python) if python else None, index_url, runtimes.inspect
        )
        say(f"The runtime {name} has torch {runtimes.inspect(name, wanted).torch}.")


@app.command("list")
def list_runtimes() -> None:
    """Name each, with its torch, its Python and its interpreter."""
    from torchrepro_worker import kept_runtimes, runtimes
    from torchrepro_worker.errors import SetupError

    for name, wanted in kept_runtimes.kept().items():
        try:
            found = runtimes.inspect(name, wanted)
            typer.echo(f"{name:16} torch {found.torch:16} Python {found.python_version:8} {found.python}")
        except SetupError as error:
            typer.echo(f"{name:16} {error.cause}")


@app.command()
def remove(name: Name) -> None:
    """Forget a runtime, and delete it if it was built here."""
    from torchrepro_worker import kept_runtimes

    with _mendable():
        kept_runtimes.remove(name)
