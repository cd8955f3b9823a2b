"""The error for input that cannot become a job."""


class BadInputError(Exception):
    """An upload or an option is wrong. `cause` says what, and `mend` what to do about it."""

    def __init__(self, cause: str, mend: str) -> None:
        super().__init__(f"{cause} {mend}")
        self.cause = cause
        self.mend = mend
