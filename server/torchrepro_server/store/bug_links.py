"""Where jobs meet bugs. Each function runs in the write transaction of what it is named for, with the job locked."""

from sqlmodel import Session

from torchrepro_minify.contract.report import Report, RuntimeResult
from torchrepro_minify.contract.spec import KnownBug
from torchrepro_server.store.bug_tables import Bug
from torchrepro_server.store.bugs import family, results, sightings
from torchrepro_server.store.tables import Job


def report_published(session: Session, job: Job, report: Report) -> KnownBug:
    """The job's report and artifacts were just stored, perhaps not for the first time."""
    if not report.fingerprint:
        return KnownBug()
    bug = sightings.join(session, job, report, report.fingerprint)
    return bug.as_known(is_explained=not (report.explained or sightings.needs_explaining(session, bug)))


def result_reused(session: Session, job: Job, earlier: Job) -> bool:
    """List `job` under the earlier job's bug. Nothing ran, so it is no sighting, and no count changes.

    False refuses the reuse: of a bug that is said to be fixed, only a real run can tell whether it is back.
    """
    if earlier.bug_id is not None:
        family.lock_bugs(session)
        if session.get_one(Bug, earlier.bug_id).state == "fixed":
            return False
    job.bug_id = earlier.bug_id
    return True


def recheck_finished(session: Session, job: Job, result: RuntimeResult) -> None:
    family.lock_bugs(session)
    if bug := session.get(Bug, job.bug_id):
        # Inside its sandbox, the engine knows an interpreter but not what the operator calls it.
        results.record(session, bug, job, result.model_copy(update={"runtime": job.runtime or result.runtime}))


def job_deleted(session: Session, job: Job) -> None:
    """The job is about to be deleted, by a user or by retention. Its bug keeps the count and the repro."""
    if job.bug_id is not None:
        family.lock_bugs(session)
        if (bug := sightings.own_bug(session, job)) and bug.best_job_id == job.id:
            bug.best_job_id = None
