"""Who bugs are assigned to. `Ada` and `ada` are one person."""

import unicodedata

from sqlmodel import Session, col, select

from torchrepro_server.store.bug_tables import Bug


def person(name: str) -> str:
    """The same for every spelling of a name. Neither database folds the case of all alphabets alike."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def spellings(session: Session, name: str, but_for: Bug | None = None) -> list[str]:
    """How bugs spell this person's name."""
    return [known for known in _all(session, but_for) if person(known) == person(name)]


def listed(session: Session, *others: str) -> list[str]:
    """Each assignee once, with `others`."""
    by_person = {person(name): name for name in reversed([*_all(session), *others])}
    return [by_person[key] for key in sorted(by_person)]


def _all(session: Session, but_for: Bug | None = None) -> list[str]:
    query = select(Bug.assignee).distinct()
    return sorted(name for name in session.exec(query.where(col(Bug.id) != but_for.id) if but_for else query) if name)
