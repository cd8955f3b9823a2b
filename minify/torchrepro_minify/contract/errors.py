"""The error for input that cannot become a job."""


class BadInputError(Exception):
    """An upload or an option is wrong. `cause` says what, and `mend` what to do about it."""

    def __init__(self, cause: str, mend: str) -> None:
        super().__init__(f"{cause} {mend}")
        self.cause = cause
        self.mend = mend

    def __reduce__(self) -> tuple[type["BadInputError"], tuple[str, str]]:
        return type(self), (self.cause, self.mend)


def quoted(text: str) -> str:
    """A user's text as it may stand in a message: short, and with its control characters spelled out."""
    return repr(text if len(text) <= 120 else f"{text[:120]}...")
