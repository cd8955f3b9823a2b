"""Column types that behave alike on SQLite and PostgreSQL, and how to tell the two apart."""

from sqlalchemy import Dialect, Text, TypeDecorator
from sqlmodel import Session


def is_sqlite(session: Session) -> bool:
    return session.get_bind().dialect.name == "sqlite"


class SafeText(TypeDecorator[str]):
    """Text from anyone. PostgreSQL refuses NUL, and both databases refuse a lone surrogate."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return None if value is None else value.replace("\0", "\ufffd").encode(errors="replace").decode()
