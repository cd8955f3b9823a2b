"""One slot's process: a Celery worker that runs its jobs in its main thread.

With no pool, a busy slot holds no message that an idle one could be running.
"""

import logging
import os
import pickle
import sys
import threading
import time
from contextlib import suppress
from datetime import timedelta

from celery import signals
from sqlalchemy.exc import SQLAlchemyError

from torchrepro_minify.contract.collector import spare_the_collector
from torchrepro_server import logs
from torchrepro_server.periodic import Periodic
from torchrepro_server.store import attempts, broker, workers
from torchrepro_server.store.database import Database
from torchrepro_worker.execution import execute
from torchrepro_worker.guard import Shutdown
from torchrepro_worker.slots import Slot
from torchrepro_worker.spares import Spares

log = logging.getLogger("torchrepro_worker.consumer")


class Consumer:
    def __init__(self, slot: Slot) -> None:
        self._slot = slot
        self._settings = slot.settings
        self._database = Database(slot.settings)
        self._offers = slot.offers()
        self._shutdown = Shutdown(slot.settings.shutdown_grace)
        self._spares = Spares(slot, self._shutdown)
        self._idle_since: float | None = time.monotonic()
        self._live_for = min(slot.settings.lease, 15)
        self._presence = Periodic("announcement", self._live_for / 3, self._announce)

    def run(self) -> None:
        app = broker.celery_app(self._settings)

        def run_job(job_id: str) -> None:
            self._take(job_id)

        app.task(name=broker.TASK)(run_job)
        signals.setup_logging.connect(lambda **_: None, weak=False)
        signals.worker_shutting_down.connect(lambda **_: self._begin_shutdown(), weak=False)
        signals.worker_ready.connect(lambda **_: self._presence.start(), weak=False)
        self._spares.start()
        app.Worker(
            hostname=f"torchrepro@{self._slot.name}",
            queues=self._slot.queues(),
            pool_cls="solo",
            concurrency=1,
            quiet=True,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        ).start()
        self._spares.close()
        self._withdraw()

    def _begin_shutdown(self) -> None:
        self._shutdown.begin()
        self._presence.wake()

    def _take(self, job_id: str) -> None:
        """A message that is dropped here is sent again, for as long as its job is queued."""
        self._idle_since = None
        try:
            if self._shutdown.begun:
                return
            if attempt := attempts.claim(self._database, self._settings, job_id, self._slot.name, self._offers):
                execute(attempt, self._slot, self._spares, self._shutdown)
        except SQLAlchemyError as error:
            log.warning("job=%s cannot be claimed: %r", job_id, error)
            time.sleep(1)
        finally:
            self._idle_since = time.monotonic()
            if self._shutdown.begun:
                self._presence.wake()

    def _announce(self) -> None:
        if self._shutdown.begun:
            self._withdraw()
            # Celery would wait out its polls of the broker for seconds more, with nothing left to save.
            if self._idle_since is not None:
                self._spares.close()
                os._exit(0)
            return
        if self._idle_since is not None and self._slot.is_out_of_date:
            log.info("%s restarts, to offer the runtimes that are kept now", self._slot.name)
            self._shutdown.begin()
            self._announce()
            return
        with self._database.write() as session:
            workers.announce(session, self._slot.name, self._offers, self._live_for)
        if self._settings.health_file:
            self._settings.health_file.touch()
        self._leave_if_deaf()

    def _withdraw(self) -> None:
        with suppress(SQLAlchemyError), self._database.write() as session:
            workers.withdraw(session, self._slot.name)

    def _leave_if_deaf(self) -> None:
        """Celery can stop consuming after a reconnect, and says nothing. The supervisor starts a fresh process."""
        patience = max(self._settings.lease, 8)
        idle_since = self._idle_since
        if idle_since is None or time.monotonic() - idle_since < patience:
            return
        with self._database.read() as session:
            overdue = attempts.longest_wait(session, self._offers) > timedelta(seconds=patience)
        if overdue and self._idle_since == idle_since:
            log.warning("%s is idle while jobs wait for it, and restarts", self._slot.name)
            os._exit(1)


def _leave_with_supervisor() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    """The supervisor writes the slot to standard input, and keeps that open for as long as it lives."""
    spare_the_collector()
    slot: Slot = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_leave_with_supervisor, daemon=True).start()
    logs.configure(slot.settings)
    Consumer(slot).run()


if __name__ == "__main__":
    main()
