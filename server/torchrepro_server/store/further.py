"""Each further fault of a script is stored as a job of its own, which joins its bug as any other does."""

from collections.abc import Mapping

from sqlmodel import Session, select

from torchrepro_minify.contract.report import Report, numbered
from torchrepro_server.store import artifacts, bug_links, jobs
from torchrepro_server.store.tables import Blob, Job

_FILES = ("repro.py", "issue.md", "report.json")
_SHARED = {"token_id", "submitter", "filename", "title", "upload_id", "options", "device", "runtime"}


def of(session: Session, job_id: str) -> list[Job]:
    return list(session.exec(select(Job).where(Job.part_of == job_id)))


def add(session: Session, finder: Job, number: int, report: Report, files: Mapping[str, Blob]) -> None:
    """It is written once, so that a worker never waits for a second job's lock."""
    own = {name: files[numbered(name, number)] for name in _FILES if numbered(name, number) in files}
    known = {(job.report or {}).get("fingerprint") for job in [finder, *of(session, finder.id)]}
    if report.fingerprint in known or len(own) < len(_FILES):
        return
    job = Job(**{name: getattr(finder, name) for name in _SHARED}, part_of=finder.id, verdict=report.verdict)
    job.report, job.has_repro = report.model_dump(mode="json"), report.repro is not None
    jobs.end(session, job, "done")
    session.add(job)
    session.flush()
    artifacts.attach(session, job.id, own)
    bug_links.report_published(session, job, report)
