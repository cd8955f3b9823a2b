"""The home page, the list of jobs, and one job."""

from typing import get_args

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from torchrepro_minify.contract import options
from torchrepro_minify.contract.events import Event
from torchrepro_minify.contract.report import Verdict
from torchrepro_server.api.dependencies import JobDep, ServiceDep
from torchrepro_server.api.models import view_job
from torchrepro_server.pages import commands, rechecks
from torchrepro_server.pages.drawings.plots import size_plot
from torchrepro_server.pages.rendering import VisitorDep
from torchrepro_server.service import Service
from torchrepro_server.store import artifacts, events, further, jobs, workers
from torchrepro_server.store.bug_tables import Bug
from torchrepro_server.store.bugs import sightings
from torchrepro_server.store.database import now
from torchrepro_server.store.previews import preview
from torchrepro_server.store.tables import ENDED, Job, Status

router = APIRouter()

MAX_LOG_LINES = 500
_CHOICES = {
    "symptom": get_args(options.Symptom),
    "route": get_args(options.Route),
    "device": get_args(options.Device),
    "repro_after": get_args(options.ReproAfter),
}


class JobQuery(BaseModel):
    q: str | None = Field(default=None, max_length=200)
    status: Status | None = None
    verdict: Verdict | None = None
    submitter: str | None = None
    no_repro: bool = False
    bug_id: int | None = Field(default=None, ge=0, lt=2**31)
    cursor: str | None = None


@router.get("/")
def home(service: ServiceDep, visitor: VisitorDep) -> Response:
    with service.database.read() as session:
        live = workers.fleet(session).live
    address = (service.settings.public_url or str(visitor.request.base_url)).rstrip("/")
    return visitor.render(
        "home.html",
        section="home",
        address=address,
        curl_script=commands.curl(address, "script=@train.py"),
        curl_project=commands.curl(address, "script=@project.zip", "entry=train.py"),
        choices=_CHOICES,
        runtimes=dict(sorted((offer.name, offer.torch) for offer in live)),
        settings=service.settings,
        **_listing(service, JobQuery(), 8),
    )


@router.get("/jobs")
def list_jobs(service: ServiceDep, visitor: VisitorDep) -> Response:
    return visitor.render("jobs.html", section="jobs", **_listing(service, visitor.filters(JobQuery), 50))


@router.get("/jobs/{job_id}")
def show_job(service: ServiceDep, visitor: VisitorDep, job: JobDep) -> Response:
    with service.database.read() as session:
        view = view_job(session, job)
        files = {row.name: row for row in artifacts.list_all(session, job.id)}
        history = [(row.attempt, Event.model_validate(row.data)) for row in events.after(session, job.id)]
        own_bug = sightings.own_bug(session, job)
        bug = session.get(Bug, job.bug_id) if job.bug_id else None
        earlier = session.get(Job, job.reused_from) if job.reused_from else None
        parts = {(own.report or {}).get("fingerprint"): own for own in further.of(session, job.reused_from or job.id)}
        is_retry_kept = job.retry_of is not None and session.get(Job, job.retry_of) is not None
        elapsed = ((job.finished_at or now(session)) - job.started_at).total_seconds() if job.started_at else None

    def text_of(name: str) -> str | None:
        return preview(service.database, files[name].blob_id) if name in files else None

    # A running job may yet be explained by its own worker, so only an ended one borrows.
    report = own_bug.explain(view.report) if own_bug and view.report and job.status in ENDED else view.report
    this_attempt = [event for attempt, event in history if attempt == job.attempt and job.status != "queued"]
    return visitor.render(
        "job.html",
        section="jobs",
        job=view,
        live=job.status not in ENDED,
        stopping=job.stop_requested,
        best=job.best,
        elapsed=elapsed,
        report=report,
        borrowed=report is not view.report,
        bug=bug,
        earlier=earlier,
        is_retry_kept=is_retry_kept,
        max_budget=service.settings.max_budget,
        files=list(files.values()),
        repro=text_of("repro.py") if job.has_repro else None,
        patch=text_of("fix.patch"),
        further=parts,
        issue=text_of("issue.md"),
        recheck=rechecks.result_of(service.database, job) if job.task == "recheck" else None,
        output=text_of("compiled.log"),
        doing=this_attempt[-1].text if this_attempt and this_attempt[-1].kind == "progress" else "",
        diagnosis=next((event for event in this_attempt if event.verdict), None),
        steps=_step_seconds(this_attempt),
        size_plot=None if job.reused_from else size_plot(this_attempt, report),
        log=[event for _, event in history if event.kind in ("step", "log", "error")][-MAX_LOG_LINES:],
    )


def _listing(service: Service, query: JobQuery, limit: int) -> dict[str, object]:
    wanted = jobs.JobFilter(
        status=query.status,
        verdict=query.verdict,
        task="minify" if query.no_repro else None,
        bug_id=query.bug_id,
        has_repro=False if query.no_repro else None,
        submitter=query.submitter,
        search=query.q,
        ended=query.no_repro,
    )
    with service.database.read() as session:
        rows, following = jobs.page(session, wanted, query.cursor, limit)
    return {"query": query, "jobs": rows, "following": following, "busy": any(job.status not in ENDED for job in rows)}


def _step_seconds(history: list[Event]) -> dict[str, float]:
    """A step may come round again, as when one route's candidate does not verify."""
    seconds: dict[str, float] = {}
    for event, following in zip(history, [*history[1:], *history[-1:]], strict=True):
        seconds[event.step] = seconds.get(event.step, 0) + max(following.seconds - event.seconds, 0)
    return seconds
