"""Announces new and regressed bugs to the operator's webhook, in the form of Slack's incoming webhooks."""

import html
import logging
from datetime import timedelta

import httpx2
from sqlmodel import col, select, update

from torchrepro_minify.draft.text import one_line
from torchrepro_server.settings import Settings
from torchrepro_server.store.bug_tables import Bug, BugEvent
from torchrepro_server.store.database import Database, now

log = logging.getLogger(__name__)
# It logs every request's address, and a webhook's address is its password.
logging.getLogger("httpx2").setLevel(logging.WARNING)

TIMEOUT_SECONDS = 10
FIRST_RETRY = timedelta(seconds=30)
GIVE_UP_AFTER = timedelta(days=1)


def announce(database: Database, settings: Settings) -> None:
    """Deliver what is due, the oldest first. Any number of processes may run this at once."""
    while settings.webhook_url and (due := _claim(database)):
        event, bug = due
        try:
            url, body = settings.webhook_url.get_secret_value(), message(event, bug, settings.public_url)
            response = httpx2.post(url, json=body, timeout=TIMEOUT_SECONDS)
            problem = None if response.is_success else f"status {response.status_code}"
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            problem = type(error).__name__
        if problem:
            log.warning("the webhook did not take bug %d (%s); it will be tried again", bug.id, problem)
            return
        with database.write() as session:
            session.exec(update(BugEvent).where(col(BugEvent.id) == event.id).values(announce_at=None))


def message(event: BugEvent, bug: Bug, public_url: str | None) -> dict[str, str | bool]:
    kind = "Regressed" if event.action == "regressed" else "New"
    labels = ", ".join(label for label in (bug.verdict, bug.stage) if label)
    lines = [
        f"{kind} bug {bug.id} ({labels}): {one_line(bug.title, 200)}",
        one_line(f"{event.actor} {event.text}.", 300),
    ]
    if public_url:
        lines.append(f"{public_url.rstrip('/')}/bugs/{bug.id}")
    # Slack reads <!channel> and <url|text> even with formatting off, so &, < and > are escaped as well.
    return {"text": html.escape("\n".join(lines), quote=False), "mrkdwn": False, "unfurl_links": False}


def _claim(database: Database) -> tuple[BugEvent, Bug] | None:
    """Put the next try off before making this one: a process that dies midway then loses nothing."""
    with database.read() as session:
        due = select(BugEvent).where(col(BugEvent.announce_at) <= now(session)).order_by(col(BugEvent.id)).limit(1)
        if session.exec(due).first() is None:
            return None
    with database.write() as session:
        moment = now(session)
        stale = col(BugEvent.announce_at).is_not(None) & (col(BugEvent.at) < moment - GIVE_UP_AFTER)
        session.exec(update(BugEvent).where(stale).values(announce_at=None))
        event = session.exec(due.with_for_update(skip_locked=True)).first()
        if event is None:
            return None
        event.announce_at = moment + max(FIRST_RETRY, moment - event.at)
        return event, session.get_one(Bug, event.bug_id)
