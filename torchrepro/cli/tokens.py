"""`torchrepro token`. It works on the database itself, so it runs where the service does."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from torchrepro.cli.service import Data, configured
from torchrepro.terminal import say

if TYPE_CHECKING:
    from sqlmodel import Session

app = typer.Typer(help="Make, list and revoke access tokens.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="Whose token it is. Jobs show it as their submitter.")]


@contextmanager
def _transaction(data: Path | None) -> Iterator["Session"]:
    from torchrepro_server.store import schema
    from torchrepro_server.store.database import Database

    with configured(data_dir=data) as settings, closing(Database(settings)) as database:
        # As with `serve`, the embedded database needs no separate step. A team's is migrated on purpose.
        (schema.require_current if settings.database_url else schema.migrate)(database)
        with database.write() as session:
            yield session


@app.command()
def create(
    name: Name,
    submit_only: Annotated[
        bool, typer.Option("--submit-only", help="For CI and the watch: it uploads, and reads only its own jobs.")
    ] = False,
    data: Data = None,
) -> None:
    """Make a token and print it. It cannot be shown again."""
    from torchrepro_server.store import tokens

    with _transaction(data) as session:
        secret = tokens.create(session, name, submit_only)
    typer.echo(secret)


@app.command("list")
def list_tokens(data: Data = None) -> None:
    """Show every token's name, kind and dates."""
    from torchrepro_server.store import tokens

    with _transaction(data) as session:
        found = tokens.list_all(session)
    if not found:
        say("There are no tokens. `torchrepro token create NAME` makes one.")
    width = max((len(token.name) for token in found), default=0)
    for token in found:
        revoked = f"  revoked {token.revoked_at:%Y-%m-%d}" if token.revoked_at else ""
        kind = "  submit-only" if token.submit_only else ""
        typer.echo(f"{token.name:{width}}  made {token.created_at:%Y-%m-%d}{kind}{revoked}")


@app.command()
def revoke(name: Name, data: Data = None) -> None:
    """Stop a token from working. Its jobs stay."""
    from torchrepro_server.store import tokens

    with _transaction(data) as session:
        tokens.revoke(session, name)
    say(f"Revoked {name}.")
