"""What happened to a bug, and who did it."""

from sqlmodel import Session, col, select

from torchrepro_server.store.bug_tables import Action, Bug, BugEvent
from torchrepro_server.store.database import now

ANNOUNCED: frozenset[Action] = frozenset({"opened", "regressed"})


def record(session: Session, bug: Bug, actor: str, action: Action, text: str, previous: str | None = None) -> None:
    """The announcement is stored by the transaction that causes it, so neither exists without the other."""
    moment = now(session)
    due = moment if action in ANNOUNCED and bug.merged_into is None else None
    session.add(
        BugEvent(bug_id=bug.id, at=moment, actor=actor, action=action, text=text, previous=previous, announce_at=due)
    )


def latest(session: Session, bug: Bug, limit: int = 200) -> list[BugEvent]:
    query = select(BugEvent).where(BugEvent.bug_id == bug.id).order_by(col(BugEvent.id).desc())
    return list(session.exec(query.limit(limit)))
