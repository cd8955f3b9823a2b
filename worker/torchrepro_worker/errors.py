"""The error for a machine or a configuration on which a worker cannot run."""


class SetupError(Exception):
    def __init__(self, cause: str, mend: str) -> None:
        super().__init__(f"{cause} {mend}")
        self.cause = cause
        self.mend = mend
