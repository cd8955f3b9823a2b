"""The queue, searched, filtered and cut into pages."""

import re
from datetime import datetime
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import ColumnElement, case, func, literal
from sqlmodel import Session, col, select

from torchrepro_minify.contract.errors import BadInputError
from torchrepro_minify.contract.report import Stage, Verdict
from torchrepro_server.store.bug_tables import Bug, State
from torchrepro_server.store.bugs import assignees
from torchrepro_server.store.jobs import EPOCH, MICROSECOND
from torchrepro_server.store.search import matching
from torchrepro_server.store.search.words import terms

Sort = Literal["priority", "count", "recent"]
NOBODY = "-"

_PRIORITY = {"regressed": 5, "new": 4, "triaged": 3, "reported": 2, "fixed": 1, "invalid": 0}


class BugQuery(BaseModel):
    model_config = ConfigDict(frozen=True)

    q: str | None = Field(
        default=None,
        max_length=200,
        description="Each word must be in the bug's title, summary, error, repro, notes, assignee, fingerprint or "
        "upstream link, or in the title, file name, note or id of one of its jobs. Part of a word will do, and case, "
        "accents and backticks do not count. Words in double quotes must stand together. `#7` finds bug 7. A merged "
        "bug is found too, and words that are spread over merged bugs find the one that stands for them.",
    )
    state: State | None = Field(default=None, description="Only bugs in this state.")
    verdict: Verdict | None = Field(default=None, description="Only bugs with this verdict.")
    stage: Stage | None = Field(default=None, description="Only bugs of this stage.")
    assignee: str | None = Field(default=None, max_length=100, description=f"`{NOBODY}` for bugs that have none.")
    sort: Sort = Field(default="priority", description="`priority` puts regressed and new bugs first.")
    cursor: str | None = Field(default=None, description="The `next` of the page before.")
    limit: int = Field(default=50, ge=1, le=200, description="The most bugs on a page.")


def page(session: Session, wanted: BugQuery) -> tuple[list[Bug], str | None]:
    keys: dict[Sort, Any] = {"priority": case(_PRIORITY, value=Bug.state), "count": Bug.count, "recent": Bug.id * 0}
    key, seen, number = keys[wanted.sort], col(Bug.last_seen), col(Bug.id)
    query = select(Bug, key).where(*_conditions(session, wanted))
    if wanted.state:
        query = query.where(Bug.state == wanted.state)
    if wanted.cursor:
        last_key, last_seen, last_id = _parse_cursor(wanted.cursor)
        earlier = (seen < last_seen) | ((seen == last_seen) & (number < last_id))
        query = query.where((key < literal(last_key)) | ((key == literal(last_key)) & earlier))
    rows = session.exec(query.order_by(key.desc(), seen.desc(), number.desc()).limit(wanted.limit + 1)).all()
    bugs = [bug for bug, _ in rows[: wanted.limit]]
    if len(rows) <= wanted.limit:
        return bugs, None
    last, last_key = rows[wanted.limit - 1]
    return bugs, f"{last_key}-{(last.last_seen - EPOCH) // MICROSECOND}-{last.id}"


def count_by_state(session: Session, wanted: BugQuery) -> dict[str, int]:
    """How many bugs each state would show with the other filters as they are."""
    query = select(col(Bug.state), func.count()).where(*_conditions(session, wanted)).group_by(col(Bug.state))
    return dict.fromkeys(get_args(State), 0) | dict(session.exec(query).all())


def _conditions(session: Session, wanted: BugQuery) -> list[ColumnElement[bool]]:
    conditions: list[ColumnElement[bool]] = [] if terms(wanted.q or "") else [col(Bug.merged_into).is_(None)]
    if wanted.verdict:
        conditions.append(col(Bug.verdict) == wanted.verdict)
    if wanted.stage:
        conditions.append(col(Bug.stage) == wanted.stage)
    if wanted.assignee == NOBODY:
        conditions.append(col(Bug.assignee).is_(None))
    elif wanted.assignee:
        conditions.append(col(Bug.assignee).in_(assignees.spellings(session, wanted.assignee)))
    return conditions + matching.bugs_with(session, wanted.q or "")


def _parse_cursor(cursor: str) -> tuple[int, datetime, int]:
    match = re.fullmatch(r"([0-9]{1,9})-([0-9]{1,17})-([0-9]{1,9})", cursor)
    if match is None:
        raise BadInputError("The cursor is not one that this service gave out.", "Pass a list's `next` as it is.")
    return int(match[1]), EPOCH + int(match[2]) * MICROSECOND, int(match[3])
