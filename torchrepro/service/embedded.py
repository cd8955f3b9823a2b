"""`torchrepro serve`: the API and one worker, with everything in one folder."""

import fcntl
import os
import shlex
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import typer
from pydantic import SecretStr

from torchrepro.service.processes import bind, require_sandbox, url_of
from torchrepro.terminal import say
from torchrepro_server.listening import HttpServer
from torchrepro_server.settings import Settings
from torchrepro_server.store import broker, schema, sign_in_codes, sweeps, tokens, workers
from torchrepro_server.store.database import Database
from torchrepro_worker import gpu_trial, slots
from torchrepro_worker.errors import SetupError
from torchrepro_worker.slots import Slot
from torchrepro_worker.supervisor import Supervisor


def serve(settings: Settings, host: str, port: int) -> None:
    if "shutdown_grace" not in settings.model_fields_set:
        settings = settings.model_copy(update={"shutdown_grace": 0})
    with _alone_in(settings.data_dir), bind(host, port) as listener, closing(Database(settings)) as database:
        planned = _plan(settings)
        schema.migrate(database)
        secret = _first_token(database, settings)
        if settings.database_url is None:
            _recover(database, settings, planned[0])

        server = HttpServer(settings.model_copy(update={"token": SecretStr(secret)}))
        url = (settings.public_url or url_of(listener)).rstrip("/")
        threading.Thread(target=_greet, args=(server, database, planned[0], url, secret), daemon=True).start()
        supervisor = Supervisor(planned)
        supervisor.start()
        try:
            server.run([listener])
        finally:
            supervisor.stop()


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "serve.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(f"Another `torchrepro serve` is using {folder}.", "Stop it, or give --data.") from None
        # The folder may have been there already, open to others, and it will hold everyone's uploads.
        os.umask(0o077)
        yield


def _plan(settings: Settings) -> list[Slot]:
    planned = slots.plan(settings, gpu_if_any="queues" not in settings.model_fields_set)
    require_sandbox(planned[0])
    if not settings.sandbox:
        say("Warning: there is no sandbox. An upload can do all that you can, so upload only code that you trust.")
    return gpu_trial.tried(planned)


def _first_token(database: Database, settings: Settings) -> str:
    """The preset one, or else one that is kept in the folder, so that it can be printed at every start."""
    file = settings.data_dir / "token"
    with database.write() as session:
        if settings.token:
            secret = settings.token.get_secret_value()
            tokens.preset(session, secret)
            if not tokens.find(session, secret):
                raise SetupError("The token in TORCHREPRO_TOKEN was revoked.", "Set another, or unset it.")
        else:
            secret = file.read_text().strip() if file.exists() else ""
            if not tokens.find(session, secret):
                secret = tokens.new_secret()
                tokens.preset(session, secret)
                file.write_text(f"{secret}\n")
    return secret


def _recover(database: Database, settings: Settings, slot: Slot) -> None:
    """The last worker died with the last `serve`, so nobody need wait for its leases to run out."""
    sweeps.expire_leases(database, settings, everything=True)
    with database.write() as session:
        workers.forget_all(session)
    # kombu's SQLite transport fails when two processes make its tables or a queue at once.
    with closing(broker.Sender(settings)) as sender:
        for queue in slot.queues():
            sender.length(queue)


def _greet(server: HttpServer, database: Database, slot: Slot, url: str, secret: str) -> None:
    while True:
        with database.read() as session:
            if server.started and slot.name in workers.live_names(session):
                break
        time.sleep(0.1)
    with database.write() as session:
        token = tokens.find(session, secret)
        assert token
        link = sign_in_codes.link(session, token, url)
    minutes = sign_in_codes.LIFETIME.seconds // 60
    header = shlex.quote(f"Authorization: Bearer {secret}")
    typer.echo(
        f"torchrepro is ready at {url}\n\n"
        f"Sign in with this link, which works once, within {minutes} minutes:\n  {link}\n"
        f"Later, paste the token below at {url}/signin\n\n"
        f"Or upload from a shell:\n"
        f"  curl --fail-with-body -H {header} -F script=@train.py {url}/api/v1/minify > repro.py\n\n"
        f"Data is kept in {slot.settings.data_dir}. Ctrl-C stops the service."
    )
