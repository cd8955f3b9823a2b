"""Jobs as a worker sees them: claimed, held by a lease, and written only while that lease lasts."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import cast

from sqlalchemy import func, or_
from sqlmodel import Session, col, select, update

from torchrepro_minify.contract.events import Event
from torchrepro_minify.contract.report import Report, RuntimeResult
from torchrepro_minify.contract.spec import KnownBug
from torchrepro_server.settings import Device, Settings
from torchrepro_server.store import artifacts, bug_links, events, further, jobs, reuse
from torchrepro_server.store.database import Database, now
from torchrepro_server.store.tables import Artifact, Blob, Job
from torchrepro_server.store.workers import Offer


class LeaseLostError(Exception):
    """The job was cancelled, deleted or given to another worker, or its lease ran out."""


@dataclass(frozen=True)
class Attempt:
    """One worker's right to write one job. `job` is the row as it was when claimed."""

    database: Database
    settings: Settings
    job: Job
    offer: Offer

    def heartbeat(self, news: Sequence[Event] = (), best: str | None = None) -> bool:
        """Renew the lease and record events. True when a user has asked for the search to stop."""
        with self._held() as (session, job):
            job.lease_until = now(session) + timedelta(seconds=self.settings.lease)
            events.append(session, job, news, self.settings.max_events)
            job.best = best or job.best
            return job.stop_requested

    def take_result(self, surroundings: str | None) -> bool:
        """Record the job's surroundings, and end it with the result of an identical job that had the same, if any."""
        wanted = [surroundings] if surroundings and self.job.may_reuse else []
        result = reuse.find(self.database, self.job, wanted)
        with self._held() as (session, job):
            job.surroundings = surroundings
            return result is not None and reuse.adopt(session, job, result, self.settings)

    def capture_to_resume(self) -> Artifact | None:
        with self._held() as (session, job):
            return reuse.left_for(session, job, self.settings)

    def publish(self, report: Report, files: Mapping[str, Blob], others: Mapping[int, Report] = {}) -> KnownBug:
        """Make a report and its files visible together. `others` has the reports of further faults, by number."""
        with self._held() as (session, job):
            artifacts.attach(session, job.id, files)
            job.report = report.model_dump(mode="json")
            job.verdict = report.verdict
            job.has_repro = report.repro is not None and artifacts.find(session, job.id, "repro.py") is not None
            known = bug_links.report_published(session, job, report) if job.task == "minify" else KnownBug()
            for number, other in others.items():
                further.add(session, job, number, other, files)
            return known

    def finish(self, files: Mapping[str, Blob], recheck: RuntimeResult | None = None, cut_short: bool = False) -> None:
        with self._held() as (session, job):
            artifacts.attach(session, job.id, files)
            if recheck is not None:
                bug_links.recheck_finished(session, job, recheck)
            if not cut_short:
                reuse.remember(session, job)
            jobs.end(session, job, "done")

    def fail(self, cause: str, mend: str, files: Mapping[str, Blob]) -> None:
        with self._held() as (session, job):
            artifacts.attach(session, job.id, files)
            job.error = {"cause": cause, "mend": mend}
            jobs.end(session, job, "failed")

    def hand_back(self) -> None:
        """Let another worker have the job. This does not count as a lost attempt."""
        with self._held() as (session, job):
            release(session, job, "The worker shut down.", self.settings)

    @contextmanager
    def _held(self) -> Iterator[tuple[Session, Job]]:
        with self.database.write() as session:
            job = jobs.lock(session, self.job.id)
            if job is None or job.attempt != self.job.attempt or not job.lease_until or job.lease_until <= now(session):
                raise LeaseLostError
            yield session, job


def claim(database: Database, settings: Settings, job_id: str, worker: str, offers: Sequence[Offer]) -> Attempt | None:
    """Take a queued job that an offer fits. Of any number of workers that try, one gets it.

    A device's first offer is its default.
    """
    fits = [(col(Job.device) == each.device) & (func.coalesce(Job.runtime, each.name) == each.name) for each in offers]
    with database.write() as session:
        moment = now(session)
        claimed = session.exec(
            update(Job)
            .where(col(Job.id) == job_id, col(Job.status) == "queued", or_(*fits))
            .values(
                status="running",
                attempt=Job.attempt + 1,
                worker=worker,
                started_at=moment,
                lease_until=moment + timedelta(seconds=settings.lease),
            )
        )
        if not claimed.rowcount:
            return None
        job = session.get_one(Job, job_id)
        offer = next(offer for offer in offers if offer.fits(job.device, job.runtime))
        job.runtime = offer.name
    return Attempt(database, settings, job, offer)


def release(session: Session, job: Job, why: str, settings: Settings) -> None:
    """Take a locked, running job from its worker. What was published stands; otherwise the job starts again."""
    if job.report:
        events.remark(session, job, f"{why} The published result stands.", settings.max_events)
        jobs.end(session, job, "done")
    elif job.lost_attempts >= settings.max_attempts:
        job.error = {
            "cause": f"The job lost its worker on each of {job.lost_attempts} attempts, which is the limit.",
            "mend": "Look for this job's id in the workers' logs: it may be exhausting their machine. Then retry it.",
        }
        jobs.end(session, job, "failed")
    else:
        events.remark(session, job, f"{why} The job will start again.", settings.max_events)
        job.status = "queued"
        job.runtime = job.options.get("runtime")
        job.worker = job.lease_until = job.sent_at = job.started_at = job.progress = job.best = None


def longest_wait(session: Session, offers: Sequence[Offer]) -> timedelta:
    """For how long the broker has held a queued job that one of these offers fits."""
    oldest = select(Job.device, Job.runtime, func.min(Job.sent_at)).where(Job.status == "queued")
    moment = now(session)
    waits = [
        moment - sent_at
        for device, runtime, sent_at in session.exec(oldest.group_by(col(Job.device), col(Job.runtime)))
        if sent_at and any(offer.fits(cast(Device, device), runtime) for offer in offers)
    ]
    return max(waits, default=timedelta(0))
