"""Keeping the broker in step with the queue in SQL. No request waits for this."""

import logging
from collections import defaultdict
from datetime import timedelta

from sqlalchemy import select
from sqlmodel import col, update

from torchrepro_server.store import broker
from torchrepro_server.store.database import Database, now
from torchrepro_server.store.tables import Job

log = logging.getLogger(__name__)

IN_FLIGHT = timedelta(seconds=3)
"""A message this young may have left the broker for a worker that is about to claim its job."""


def dispatch(database: Database, sender: broker.Sender) -> None:
    """Send each new job, and send again as many old ones as the broker is short of, the oldest first.

    Resending by age alone would add a copy of every job, at every pass, to a queue that is merely long.
    """
    new: dict[str, list[tuple[str, int]]] = defaultdict(list)
    old: dict[str, list[tuple[str, int]]] = defaultdict(list)
    with database.read() as session:
        moment = now(session)
        columns = select(col(Job.id), col(Job.attempt), col(Job.sent_at), col(Job.device), col(Job.runtime))
        queued = columns.where(col(Job.status) == "queued").order_by(col(Job.created_at))
        for job_id, attempt, sent_at, device, runtime in session.connection().execute(queued):
            if sent_at is None or sent_at < moment - IN_FLIGHT:
                (old if sent_at else new)[broker.queue_name(device, runtime)].append((job_id, attempt))

    # Asking after one queue even when there is nothing to send is how an idle service knows that its broker is down.
    for queue in sorted({"cpu", *new, *old}):
        missing = max(0, len(old[queue]) - sender.length(queue))
        for job_id, attempt in old[queue][:missing] + new[queue]:
            sender.send(queue, job_id)
            log.debug("job=%s sent to %s", job_id, queue)
            with database.write() as session:
                same_turn = (col(Job.id) == job_id) & (col(Job.attempt) == attempt)
                session.exec(update(Job).where(same_turn).values(sent_at=moment))
