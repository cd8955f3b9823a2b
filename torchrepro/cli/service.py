"""The commands that run and look after the service."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from torchrepro.terminal import BAD_INPUT, FAILED, fail, reporting_errors, say

if TYPE_CHECKING:
    from torchrepro_server.settings import Settings

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")]
Data = Annotated[
    Path | None,
    typer.Option(file_okay=False, help="The embedded service's folder.", show_default="~/.local/share/torchrepro"),
]


@contextmanager
def configured(**flags: Any) -> Iterator["Settings"]:
    """The settings, with flags over variables. What an operator can mend ends the command with a message."""
    from pydantic import ValidationError
    from pydantic_settings import SettingsError
    from sqlalchemy.exc import ArgumentError, OperationalError

    from torchrepro_server import logs
    from torchrepro_server.settings import Settings
    from torchrepro_server.store.database import describe_failure
    from torchrepro_server.store.schema import SchemaError
    from torchrepro_worker.errors import SetupError

    try:
        settings = Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        names = [".".join([str(item["loc"][0]).upper(), *map(str, item["loc"][1:])]) for item in error.errors()]
        causes = [f"TORCHREPRO_{name}: {item['msg']}." for name, item in zip(names, error.errors(), strict=True)]
        fail("\n".join(causes), BAD_INPUT)
    except SettingsError as error:
        fail(f"TORCHREPRO_RUNTIMES is not JSON: {error.__cause__}.", BAD_INPUT)
    logs.configure(settings)
    with reporting_errors():
        try:
            yield settings
        except (SetupError, SchemaError) as error:
            fail(f"{error.cause}\n{error.mend}")
        except (OperationalError, ArgumentError) as error:
            fail("\n".join(describe_failure(error)))


def serve(host: Host = "127.0.0.1", port: Port = 8000, data: Data = None) -> None:
    """Run the whole service on this machine: SQLite, the API, the pages and one worker."""
    with configured(data_dir=data) as settings:
        from torchrepro.service import embedded

        embedded.serve(settings, host, port)


def api(host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Run the API and the pages of a team deployment."""
    with configured() as settings:
        from torchrepro.service.processes import run_api

        run_api(settings, host, port)


def worker(
    queues: Annotated[str | None, typer.Option(help="cpu, cuda, or cpu,cuda.", show_default="cpu")] = None,
    slots: Annotated[int | None, typer.Option(min=1, help="Jobs at once. The cuda queue has one per GPU.")] = None,
    gpus: Annotated[str | None, typer.Option(help="Indices of the GPUs to use: 0,1.", show_default="all")] = None,
) -> None:
    """Run a worker of a team deployment."""
    with configured(queues=queues, slots=slots, gpus=gpus) as settings:
        from torchrepro.service.processes import run_worker

        run_worker(settings)


def migrate(data: Data = None) -> None:
    """Make the database's tables, or bring them up to this version."""
    with configured(data_dir=data) as settings:
        from torchrepro_server.store import schema
        from torchrepro_server.store.database import Database

        with closing(Database(settings)) as database:
            schema.migrate(database)
        say("The database is up to date.")


def doctor(data: Data = None) -> None:
    """Check the compiler, sandbox, GPUs, runtimes, database and broker, and say how to mend each."""
    with configured(data_dir=data) as settings:
        from torchrepro.service.checks import examine

        healthy = True
        for finding in examine(settings):
            mark = typer.style("FAIL", fg="red") if finding.mend else typer.style("ok  ", fg="green")
            typer.echo(f"{mark}  {finding.subject}: {finding.detail}")
            if finding.mend:
                healthy = False
                typer.echo(f"      {finding.mend}")
    if not healthy:
        raise typer.Exit(FAILED)
