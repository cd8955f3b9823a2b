"""What a search asks of a job or a bug: each of its words and phrases must be in the text, even inside a word."""

import re
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, and_, column, exists, func, or_, select, table
from sqlmodel import Session, col

from torchrepro_server.store.bug_tables import Bug
from torchrepro_server.store.columns import is_sqlite
from torchrepro_server.store.search.tables import BugText, JobText
from torchrepro_server.store.search.words import terms
from torchrepro_server.store.tables import Job

_TRIGRAM = 3
_SAMPLE = 100
_COMMON = 5
"""A word in this many of the latest `_SAMPLE` jobs is met sooner by reading jobs than by listing all that have it."""

_BUG_NUMBER = re.compile(r"#([0-9]{1,9})")
_START_OF_AN_ID = re.compile(r"[0-9a-f]{6,16}")


def jobs_with(session: Session, search: str) -> list[ColumnElement[bool]]:
    """Conditions on `Job`."""
    body = col(JobText.body)
    conditions: list[ColumnElement[bool]] = []
    texts = []
    for word in terms(search):
        if ids := _job_ids(session, word):
            mentioned = select(col(JobText.job_id)).where(_looked_up(session, body, [word]))
            named = select(col(JobText.job_id)).where(col(JobText.job_id).in_(ids))
            conditions.append(col(Job.id).in_(named.union_all(mentioned)))
        else:
            texts.append(word)
    if not texts:
        return conditions
    rare = _rare(session, body, texts)
    if rare:
        found = select(col(JobText.job_id)).where(_looked_up(session, body, rare), _read(body, texts))
        return [*conditions, col(Job.id).in_(found)]
    return [*conditions, _has_text(_read(body, texts))]


def bugs_with(session: Session, search: str) -> list[ColumnElement[bool]]:
    """Conditions on `Bug`. A word may also be in the name or the note of one of its jobs, or be that job's id."""
    wanted = terms(search)
    rare = _rare(session, col(JobText.name), wanted)
    conditions = [_bug_with(session, word, word in rare) for word in wanted]
    if len(conditions) > 1 and (families := _families_with(session, conditions)):
        return [or_(and_(*conditions), col(Bug.id).in_(families))]
    return conditions


def _families_with(session: Session, conditions: list[ColumnElement[bool]]) -> set[int]:
    """The bugs whose families meet all the conditions together, where no one member does."""
    merged = select(col(Bug.id), col(Bug.merged_into)).where(col(Bug.merged_into).is_not(None))
    targets: dict[int, int] = {number: target for number, target in session.connection().execute(merged) if target}
    if not targets:
        return set()

    def head(number: int) -> int:
        while number in targets:
            number = targets[number]
        return number

    heads = merged.with_only_columns(col(Bug.merged_into)).correlate(None)
    related = select(col(Bug.id)).where(col(Bug.merged_into).is_not(None) | col(Bug.id).in_(heads))
    meeting = [set(session.scalars(related.where(condition))) for condition in conditions]
    together = set.intersection(*(set(map(head, members)) for members in meeting))
    return together - set(map(head, set.intersection(*meeting)))


def _bug_with(session: Session, word: str, is_rare: bool) -> ColumnElement[bool]:
    if number := _BUG_NUMBER.fullmatch(word):
        return col(Bug.id) == int(number[1])
    body, name = col(BugText.body), col(JobText.name)
    own = _looked_up(session, body, [word]) if len(word) >= _TRIGRAM else _read(body, [word])
    sources = [select(col(BugText.id)).where(own)]
    of_jobs: Any = select(col(Job.bug_id)).where(col(Job.bug_id).is_not(None))
    if ids := _job_ids(session, word):
        sources.append(of_jobs.where(col(Job.id).in_(ids)))
    if is_rare:
        sources.append(of_jobs.join(JobText).where(_looked_up(session, name, [word])))
    listed = col(Bug.id).in_(sources[0].union_all(*sources[1:]))
    if is_rare:
        return listed
    # With its LIMIT, PostgreSQL cannot turn this into one pass over all jobs.
    first = select(col(Job.id)).where(col(Job.bug_id) == Bug.id, _has_text(_read(name, [word]))).limit(1)
    return or_(listed, first.correlate(Bug).scalar_subquery().is_not(None))


def _job_ids(session: Session, word: str) -> Sequence[str]:
    if not _START_OF_AN_ID.fullmatch(word):
        return []
    return session.scalars(select(col(Job.id)).where(col(Job.id).between(word, word.ljust(16, "f"))).limit(200)).all()


def _rare(session: Session, text: Any, wanted: list[str]) -> list[str]:
    """The words for which the index pays."""
    if not (long := [word for word in wanted if len(word) >= _TRIGRAM]):
        return []
    latest = select(text.label("text")).order_by(col(JobText.id).desc()).limit(_SAMPLE).subquery()
    counts = select(*(func.count().filter(_read(latest.c.text, [word])) for word in long))
    return [
        word for word, count in zip(long, session.connection().execute(counts).one(), strict=True) if count < _COMMON
    ]


def _has_text(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    return exists().where(col(JobText.job_id) == Job.id, condition).correlate(Job)


def _read(text: Any, wanted: list[str]) -> ColumnElement[bool]:
    return and_(*(text.contains(word, autoescape=True) for word in wanted))


def _looked_up(session: Session, text: Any, wanted: list[str]) -> ColumnElement[bool]:
    """PostgreSQL's index serves LIKE. SQLite's is a table of its own, in whose language a quoted word is text."""
    if not is_sqlite(session):
        return _read(text, wanted)
    index = table(f"{text.table.name}_{text.name}_trigrams", column("rowid"), column(text.name))
    phrases = " ".join('"{}"'.format(word.replace('"', '""')) for word in wanted)
    found: ColumnElement[bool] = text.table.c.id.in_(select(index.c.rowid).where(index.c[text.name].match(phrases)))
    return found
