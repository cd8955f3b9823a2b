"""The error for what goes wrong between this machine and a service."""


class ServiceError(Exception):
    """The service could not be reached, refused the request for a reason other than its input, or failed.

    `cause` says what happened and `mend` what to do. `status` is the HTTP status, where there was an answer.
    """

    def __init__(self, cause: str, mend: str, status: int | None = None) -> None:
        super().__init__(cause, mend, status)
        self.cause = cause
        self.mend = mend
        self.status = status

    def __str__(self) -> str:
        return f"{self.cause} {self.mend}"
