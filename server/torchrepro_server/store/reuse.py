"""What a job may take from an earlier one: its whole result, or the capture that it left when it was cut short."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlmodel import Session, col, select

from torchrepro_minify.contract.report import Report
from torchrepro_server.settings import Settings
from torchrepro_server.store import artifacts, bug_links, events, jobs
from torchrepro_server.store.database import Database
from torchrepro_server.store.retitling import retitle
from torchrepro_server.store.tables import Artifact, Blob, Job
from torchrepro_server.store.workers import Offer

_UNSETTLED = ("inconclusive", "needs_environment")


@dataclass(frozen=True)
class EarlierResult:
    """A finished job's result, under the new job's title. `files` replace some of its artifacts."""

    job_id: str
    report: Report
    files: dict[str, Blob]


def surroundings(offer: Offer, mounts: Sequence[str] = ()) -> str:
    """A digest of all that a sandboxed job sees besides its upload. `mounts` has a digest of each one's contents."""
    return _digest([offer.model_dump(exclude={"default"}), mounts])


def remember(session: Session, job: Job) -> None:
    """Let a job that ran to its own end answer for later ones, unless another run might get further."""
    report = job.parsed_report()
    if job.task != "minify" or job.surroundings is None or report is None or report.verdict in _UNSETTLED:
        return
    saw_only_a_part = report.checked is not None and report.checked.cut_short
    if not (job.stop_requested or report.shortfall or saw_only_a_part or artifacts.capture_of(session, job.id)):
        job.reuse_key = _key(job, job.surroundings)


def find(database: Database, job: Job, possible: Iterable[str]) -> EarlierResult | None:
    """The result of the latest job that did what `job` asks for, in one of the `possible` surroundings."""
    same = col(Job.reuse_key).in_([_key(job, each) for each in possible])
    with database.read() as session:
        earlier = session.exec(select(Job).where(same).order_by(col(Job.finished_at).desc()).limit(1)).first()
    return EarlierResult(earlier.id, *retitle(database, earlier, job.title)) if earlier else None


def adopt(session: Session, job: Job, result: EarlierResult, settings: Settings) -> bool:
    """Store `job` as done, with rows of its own, so that either job can be deleted. False if it must run after all."""
    earlier = jobs.lock(session, result.job_id)
    if earlier is None or not bug_links.result_reused(session, job, earlier):
        return False
    job.reused_from, job.runtime, job.progress, job.best = earlier.id, earlier.runtime, earlier.progress, earlier.best
    job.report, job.verdict, job.has_repro = result.report.model_dump(mode="json"), earlier.verdict, earlier.has_repro
    jobs.end(session, job, "done")
    session.add(job)
    session.flush()
    for artifact in artifacts.list_all(session, earlier.id):
        session.add(Artifact.model_validate(artifact.model_dump() | {"job_id": job.id}))
    artifacts.attach(session, job.id, result.files)
    text = f"Nothing was run. This is the result of job {earlier.id}, which had the same upload and options."
    events.remark(session, job, text, settings.max_events)
    return True


def left_for(session: Session, job: Job, settings: Settings) -> Artifact | None:
    """The capture of the job that this one repeats, or else of its submitter's last one on this upload.

    It counts only if both jobs have the same surroundings. The engine checks the project's files and the options.
    """
    own = select(Job).where(Job.upload_id == job.upload_id, Job.token_id == job.token_id, Job.status == "done")
    latest = own.where(col(Job.part_of).is_(None)).order_by(col(Job.finished_at).desc()).limit(1)
    earlier = session.get(Job, job.retry_of) if job.retry_of else session.exec(latest).first()
    if earlier is None or (capture := artifacts.capture_of(session, earlier.id)) is None:
        return None
    if job.surroundings and job.surroundings == earlier.surroundings:
        return capture
    text = f"It does not go on from job {earlier.id}: the runtime, or the files that it can read, may have changed."
    events.remark(session, job, text, settings.max_events)
    return None


def _key(job: Job, surroundings: str) -> str:
    # The file's name counts: the script runs under it, and the report's locations have it.
    options = job.parsed_options().model_dump(mode="json", exclude={"title", "note", "runtime"})
    return _digest([job.upload_id, job.filename, options, surroundings])


def _digest(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()
