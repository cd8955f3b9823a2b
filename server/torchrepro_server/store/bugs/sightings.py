"""A job joins the bug that has its fingerprint."""

from typing import Any

from sqlmodel import Session, select

from torchrepro_minify.contract.report import Report, RuntimeResult
from torchrepro_minify.draft import issue_title
from torchrepro_minify.draft.fields import may_quote_the_upload
from torchrepro_minify.draft.workarounds import for_any_script
from torchrepro_server.store import artifacts, blob_text
from torchrepro_server.store.bug_tables import Bug, Sighting
from torchrepro_server.store.bugs import family, history, results
from torchrepro_server.store.database import now
from torchrepro_server.store.tables import Job

_LONGEST_DRAFT = 2**20


def join(session: Session, job: Job, report: Report, fingerprint: str) -> Bug:
    """Returns the fingerprint's own bug. A job may publish again as it explains, and is counted once."""
    family.lock_bugs(session)
    bug = own_bug(session, job)
    if bug is None:
        bug = session.exec(select(Bug).where(Bug.fingerprint == fingerprint)).first()
        bug = bug or _open(session, job, report, fingerprint)
        _count(session, bug, job, report)
    for result in report.runtimes:
        results.record(session, bug, job, result)
    _keep_the_best(session, bug, job, report)
    bug.keep_cure(report)
    return bug


def own_bug(session: Session, job: Job) -> Bug | None:
    """The bug with the job's fingerprint, even after that was merged into another."""
    sighting = session.get(Sighting, job.reused_from or job.id)
    return session.get(Bug, sighting.bug_id) if sighting else None


def needs_explaining(session: Session, bug: Bug) -> bool:
    """Also where its draft is so old that it may quote the upload, since only an explained job's replaces it."""
    if bug.explanation is None:
        return True
    return may_quote_the_upload(blob_text.start_of(session.connection(), bug.issue_id, _LONGEST_DRAFT))


def _open(session: Session, job: Job, report: Report, fingerprint: str) -> Bug:
    bug = Bug(fingerprint=fingerprint, title=_name(report), verdict=report.verdict)
    bug.report, bug.best_job_id = _kept(report), job.id
    session.add(bug)
    session.flush()
    history.record(session, bug, job.submitter, "opened", "uploaded the first script that shows it")
    return bug


def _name(report: Report) -> str:
    """The uploader's title describes one script; the bug is named for the fault."""
    return issue_title(report.model_copy(update={"title": ""}))


def _kept(report: Report) -> dict[str, Any]:
    """Excerpts and edits are the uploader's own source, which must go when the job does."""
    return for_any_script(report).model_dump(mode="json", exclude={"excerpts"})


def _count(session: Session, bug: Bug, job: Job, report: Report) -> None:
    session.add(Sighting(job_id=job.id, bug_id=bug.id, seen_at=now(session)))
    family.recount(session, bug)
    lineage = family.lineage(session, bug)
    job.bug_id = lineage[-1].id
    fixed = [each for each in lineage if each.state == "fixed"]
    torch = report.environment.torch if report.environment else "unknown"
    results.record(session, bug, job, RuntimeResult(runtime=job.runtime or "default", torch=torch, result="fails"))
    if any(each.state == "regressed" for each in fixed):
        # The guilty pass and the workarounds of the old fault need not be those of the new one.
        bug.explanation = None


def _keep_the_best(session: Session, bug: Bug, job: Job, report: Report) -> None:
    better = _merit(report) > _merit(bug.parsed_report()) or bug.best_job_id == job.id
    if better:
        bug.report = _kept(report)
        bug.verdict, bug.stage, bug.blame, bug.summary = report.verdict, report.stage, report.blame, report.summary
        bug.best_job_id, bug.device = job.id, job.device
        bug.repro_id = _blob_id(session, job, "repro.py") if job.has_repro else None
    # A draft with the ablation in it is worth more than one with a slightly shorter repro.
    if (better or report.explained) if needs_explaining(session, bug) else (better and report.explained):
        draft_id = _blob_id(session, job, "issue.md")
        if draft_id and not bug.renamed:
            bug.revise(title=_name(report))
        bug.issue_id = draft_id or bug.issue_id
        if report.explained:
            bug.keep_explanation(report)


def _merit(report: Report) -> tuple[int, ...]:
    repro = report.repro
    if repro is None:
        return ()
    steady = repro.failures == repro.runs
    return (repro.verified, steady, not repro.has_user_data, not repro.requires, -repro.lines, -repro.ops)


def _blob_id(session: Session, job: Job, name: str) -> int | None:
    artifact = artifacts.find(session, job.id, name)
    return artifact.blob_id if artifact else None
