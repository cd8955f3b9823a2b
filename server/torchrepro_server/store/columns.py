"""Column types that behave alike on SQLite and PostgreSQL."""

from sqlalchemy import Dialect, Text, TypeDecorator


class SafeText(TypeDecorator[str]):
    """Text from anyone. PostgreSQL refuses NUL, and both databases refuse a lone surrogate."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return None if value is None else value.replace("\0", "\ufffd").encode(errors="replace").decode()
