"""Waking the clients that wait for a job. However many wait, they share one query, and hold no thread."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import islice

from sqlalchemy.exc import SQLAlchemyError
from sqlmodel import col, select

from torchrepro_server.store.database import Database
from torchrepro_server.store.tables import Job

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25

State = tuple[str, bool, int]
"""A job's status, whether it has a repro, and how many events it has."""


class Watch:
    """One client's view of one job."""

    def __init__(self, job_id: str) -> None:
        self.job_id = job_id
        self.state: State | None = None
        self._changed = asyncio.Event()

    def update(self, state: State | None) -> None:
        if state is None or state != self.state:
            self.state = state
            self._changed.set()

    async def changed(self, seconds: float) -> bool:
        """Wait until the state differs from the one last seen. The first state counts as a change."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._changed.wait()
        changed = self._changed.is_set()
        self._changed.clear()
        return changed


class Watcher:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._watches: set[Watch] = set()
        self.closing = False

    def __len__(self) -> int:
        return len(self._watches)

    @asynccontextmanager
    async def watch(self, job_id: str) -> AsyncIterator[Watch]:
        watch = Watch(job_id)
        self._watches.add(watch)
        try:
            yield watch
        finally:
            self._watches.discard(watch)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if watches := list(self._watches):
                try:
                    states = await asyncio.to_thread(self._states, {watch.job_id for watch in watches})
                except SQLAlchemyError as error:
                    log.debug("waiting clients keep waiting: %r", error)
                    continue
                for watch in watches:
                    watch.update(states.get(watch.job_id))

    def _states(self, job_ids: set[str]) -> dict[str, State]:
        states: dict[str, State] = {}
        remaining = iter(job_ids)
        with self._database.read() as session:
            while batch := list(islice(remaining, 1000)):
                query = select(Job.id, Job.status, Job.has_repro, Job.event_count).where(col(Job.id).in_(batch))
                states |= {row[0]: (row[1], row[2], row[3]) for row in session.exec(query)}
        return states
