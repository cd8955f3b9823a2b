"""Routes that make, show and end jobs."""

import logging
import math
import time
from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from torchrepro_minify.contract.report import Verdict
from torchrepro_server import submission
from torchrepro_server.api.artifacts import artifact_response
from torchrepro_server.api.auth import Caller
from torchrepro_server.api.dependencies import JobDep, JobId, ServiceDep, load_job, no_such_job
from torchrepro_server.api.errors import ApiError
from torchrepro_server.api.models import JobView, Page, RetryRequest, view_job, view_jobs
from torchrepro_server.api.uploads import accept_upload, openapi_description
from torchrepro_server.service import Service
from torchrepro_server.store import jobs, removal
from torchrepro_server.store.tables import ENDED, Job, Status, Task

log = logging.getLogger(__name__)
router = APIRouter(tags=["jobs"])

IdempotencyKey = Annotated[
    str | None, Header(max_length=255, description="Sending the same upload again with it gives the same job.")
]
_SEARCH = (
    "Each word must start the job's id (6 characters or more), or be in its title, file name, note, summary, error or "
    "repro. Part of a word will do, and case and accents do not count. Words in double quotes must stand together."
)


@router.post("/jobs", status_code=202, openapi_extra=openapi_description())
async def create_job(
    request: Request, response: Response, service: ServiceDep, caller: Caller, idempotency_key: IdempotencyKey = None
) -> JobView:
    """Queue a script, notebook, archive or capture. An upload that was run before is `done` at once.

    With `device=auto` it goes to a GPU if its code mentions CUDA and a live worker has its runtime on one, or if only
    GPU workers have that runtime. With no `runtime` it runs on the default one of whichever worker takes it.
    """
    job = await accept_upload(request, service, caller, idempotency_key=idempotency_key or None)
    response.headers.update(_headers(job))
    return await run_in_threadpool(_view, service, job.id)


@router.post("/minify", response_class=Response, openapi_extra=openapi_description())
async def minify(
    request: Request, service: ServiceDep, caller: Caller, idempotency_key: IdempotencyKey = None
) -> Response:
    """Queue an upload, and answer with `repro.py` once it is published. With no repro, 422 and the report."""
    job = await accept_upload(request, service, caller, idempotency_key=idempotency_key or None, needs_live_worker=True)
    if job.status not in ENDED:
        await _wait(request, service, job.id, math.inf, lambda status, has_repro: has_repro or status in ENDED)
        job = await run_in_threadpool(load_job, service, job.id)
    headers, report = _headers(job), job.parsed_report()
    if job.has_repro and report and report.repro:
        response = await run_in_threadpool(artifact_response, service, job, "repro.py")
        response.headers.update(headers)
        response.headers["Torchrepro-Verdict"] = report.verdict
        response.headers["Torchrepro-Verified"] = str(report.repro.verified).lower()
        return response
    if report:
        problem = {"cause": f"There is no repro. {report.summary}", "mend": "The report says what was found."}
        return JSONResponse(
            problem | {"job_id": job.id, "reused_from": job.reused_from} | report.model_dump(mode="json"), 422, headers
        )
    if job.error:
        raise ApiError(424, job.error["cause"], job.error["mend"], headers)
    if job.status == "cancelled":
        raise ApiError(409, "The job was cancelled.", f"POST {_location(job)}/retry runs it again.", headers)
    raise ApiError(503, "The service is restarting. The job is kept.", f"Wait for it at {_location(job)}.", headers)


@router.get("/jobs")
def list_jobs(
    service: ServiceDep,
    caller: Caller,
    status: Annotated[Status | None, Query(description="Only jobs with this status.")] = None,
    verdict: Annotated[Verdict | None, Query(description="Only jobs with this verdict.")] = None,
    task: Annotated[Task | None, Query(description="Only uploads (`minify`), or only rechecks.")] = None,
    bug_id: Annotated[int | None, Query(ge=0, lt=2**31, description="Only the jobs of this bug.")] = None,
    has_repro: Annotated[bool | None, Query(description="Only jobs with a repro, or only those without.")] = None,
    submitter: Annotated[str | None, Query(description="Only jobs sent by the token of this name.")] = None,
    q: Annotated[str | None, Query(max_length=200, description=_SEARCH)] = None,
    cursor: Annotated[str | None, Query(description="The `next` of the page before.")] = None,
    limit: Annotated[int, Query(ge=1, le=200, description="The most jobs on a page.")] = 50,
) -> Page[JobView]:
    """Jobs, the newest first. A submit-only token gets its own."""
    owner = caller.id if caller.submit_only else None
    wanted = jobs.JobFilter(status, verdict, task, bug_id, has_repro, submitter, q, token_id=owner)
    with service.database.read() as session:
        rows, following = jobs.page(session, wanted, cursor, limit)
        return Page(items=view_jobs(session, rows), next=following)


@router.get("/jobs/{job_id}")
async def get_job(
    request: Request,
    service: ServiceDep,
    job: JobDep,
    wait: Annotated[float, Query(ge=0, allow_inf_nan=False, description="Seconds to wait for the job's end.")] = 0,
) -> JobView:
    """One job, with its progress and its report."""
    if wait and job.status not in ENDED:
        await _wait(request, service, job.id, wait, lambda status, _: status in ENDED)
    return await run_in_threadpool(_view, service, job.id)


@router.post("/jobs/{job_id}/cancel")
def cancel_job(service: ServiceDep, job_id: JobId) -> JobView:
    """End the job now. What it has published stays, and so does `best.py`."""
    with service.database.write() as session:
        job = _locked(jobs.lock(session, job_id), "queued", "running", "cancelled")
        if job.status != "cancelled":
            jobs.end(session, job, "cancelled")
            log.info("job=%s cancelled", job.id)
        return view_job(session, job)


@router.post("/jobs/{job_id}/finish", status_code=202)
def finish_job(service: ServiceDep, job_id: JobId) -> JobView:
    """Stop searching, as if the budget were spent: the best candidate so far is verified and published."""
    with service.database.write() as session:
        job = _locked(jobs.lock(session, job_id), "running")
        job.stop_requested = True
        return view_job(session, job)


@router.post("/jobs/{job_id}/retry", status_code=202)
def retry_job(
    response: Response,
    service: ServiceDep,
    caller: Caller,
    job: JobDep,
    change: RetryRequest | None = None,
    idempotency_key: IdempotencyKey = None,
) -> JobView:
    """Queue a new job with an ended job's upload and options. It always runs."""
    again = submission.retry(service, caller, job, idempotency_key or None, change.budget if change else None)
    response.headers["Location"] = _location(again)
    return _view(service, again.id)


@router.delete("/jobs/{job_id}", status_code=204)
def delete_job(service: ServiceDep, job_id: JobId) -> None:
    """Remove the job with its upload, artifacts and events. If it is running, it stops."""
    with service.database.write() as session:
        if (job := jobs.lock(session, job_id)) is None:
            raise no_such_job()
        removal.delete(session, job)
    log.info("job=%s deleted", job_id)


def _locked(job: Job | None, *allowed: Status) -> Job:
    if job is None:
        raise no_such_job()
    if job.status not in allowed:
        mend = "Cancel it instead." if job.status == "queued" else "It has ended, so there is nothing to stop."
        raise ApiError(409, f"The job's status is {job.status}.", mend)
    return job


def _view(service: Service, job_id: str) -> JobView:
    with service.database.read() as session:
        if (job := session.get(Job, job_id)) is None:
            raise no_such_job()
        return view_job(session, job)


async def _wait(
    request: Request, service: Service, job_id: str, seconds: float, ready: Callable[[str, bool], bool]
) -> None:
    deadline = time.monotonic() + seconds
    async with service.watcher.watch(job_id) as watch:
        while (left := deadline - time.monotonic()) > 0 and not service.watcher.closing:
            if await watch.changed(min(left, 1)):
                if watch.state is None or ready(*watch.state[:2]):
                    return
            elif await request.is_disconnected():
                return


def _headers(job: Job) -> dict[str, str]:
    return {"Location": _location(job)} | ({"Torchrepro-Reused-From": job.reused_from} if job.reused_from else {})


def _location(job: Job) -> str:
    return f"/api/v1/jobs/{job.id}"
