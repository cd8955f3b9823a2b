"""Connections, transactions and the database's clock."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, func, make_url
from sqlalchemy.exc import OperationalError, SQLAlchemyError
from sqlmodel import Session, select

from torchrepro_server.settings import Settings
from torchrepro_server.store.columns import is_sqlite
from torchrepro_server.store.search import indexing
from torchrepro_server.store.turns import Turns

DISK_FULL = ("The database's disk is full.", "Nothing that is stored is lost. Free some room on it, then try again.")
"""A cause and its mend."""


class Database:
    """Hands out short sessions. None may stay open while its caller waits for anything else."""

    def __init__(self, settings: Settings) -> None:
        indexing.follow_changes()
        url = make_url(settings.database)
        self.engine = _sqlite(url) if url.get_backend_name() == "sqlite" else _postgresql(url, settings.lease)
        self._writer = self.engine.execution_options(writes=True)
        self._turns = Turns(one_writer=self.engine.dialect.name == "sqlite")
        self.found_full = False
        """Set when a write finds no room. Whoever finds room again clears it."""

    @contextmanager
    def read(self) -> Iterator[Session]:
        with Session(self.engine) as session:
            yield session

    @contextmanager
    def write(self, bulk: bool = False) -> Iterator[Session]:
        """One transaction, committed unless the block raises. Its rows stay readable afterwards.

        `bulk` marks it as one of a long series, which gives way to all other writers.
        """
        turn = self._turns.bulk() if bulk else self._turns.prompt()
        try:
            with turn, Session(self._writer, expire_on_commit=False) as session, session.begin():
                yield session
        except OperationalError as error:
            self.found_full |= is_full(error)
            raise

    def close(self) -> None:
        self.engine.dispose()


def now(session: Session) -> datetime:
    """The time by the database, so that workers' clocks need not agree. SQLite's clock is this machine's."""
    if is_sqlite(session):
        return datetime.now(UTC)
    moment: datetime = session.exec(select(func.clock_timestamp())).one()
    return moment.astimezone(UTC)


def take_lock(session: Session, name: str) -> None:
    """Hold a named lock to the end of a write transaction. On SQLite, the writer is alone already."""
    if not is_sqlite(session):
        session.exec(select(func.pg_advisory_xact_lock(func.hashtext(name))))


def is_full(error: BaseException) -> bool:
    """Whether the database refused for want of room on its disk."""
    cause = getattr(error, "orig", None)
    if isinstance(cause, sqlite3.Error):
        return getattr(cause, "sqlite_errorcode", None) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)
    return getattr(cause, "sqlstate", None) == "53100"  # PostgreSQL's disk_full


def describe_failure(error: SQLAlchemyError) -> tuple[str, str]:
    """The cause and the mend, for an operator."""
    if is_full(error):
        return DISK_FULL
    detail = str(getattr(error, "orig", error)).partition("\n")[0]
    return f"The database cannot be used: {detail}", "Start it, or correct TORCHREPRO_DATABASE_URL."


def _sqlite(url: URL) -> Engine:
    if url.database:
        Path(url.database).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    engine = create_engine(url, connect_args={"timeout": 30}, max_overflow=-1, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.isolation_level = None
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", f"journal_size_limit={64 * 2**20}"):
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A transaction that reads first and writes later fails at once when another wrote in between.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")

    return engine


def _postgresql(url: URL, lease: float) -> Engine:
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
    # A worker that freezes inside a transaction must not keep its job's row locked for good.
    options = f"-c idle_in_transaction_session_timeout={int(max(lease, 10) * 1000)} {url.query.get('options', '')}"
    return create_engine(
        url,
        pool_pre_ping=True,
        pool_size=5,
        max_overflow=15,
        hide_parameters=True,
        connect_args={"connect_timeout": 5, "tcp_user_timeout": 20_000, "options": options},
    )
