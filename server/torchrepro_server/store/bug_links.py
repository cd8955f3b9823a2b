"""Where jobs meet bugs. Each function runs inside the transaction that it is named for, with the job locked."""

from sqlmodel import Session

from torchrepro_minify.contract.report import Report, RuntimeResult
from torchrepro_server.store.tables import Job


def report_published(session: Session, job: Job, report: Report) -> bool:
    """The job's report and artifacts were just stored, perhaps not for the first time.

    True means that the job's bug is explained already, and the worker then ends the engine.
    """
    return False


def recheck_finished(session: Session, job: Job, result: RuntimeResult) -> None:
    """A recheck job has its result."""


def job_deleted(session: Session, job: Job) -> None:
    """The job is about to be deleted, by a user or by retention."""
