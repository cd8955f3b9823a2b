"""Routes of the triage queue."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import StreamingResponse

from torchrepro_server import recheck
from torchrepro_server.api.artifacts import TEXT, file_headers
from torchrepro_server.api.auth import Caller
from torchrepro_server.api.bug_models import BugDetail, BugView, MergeRequest, RecheckRequest, view_bug
from torchrepro_server.api.dependencies import ServiceDep
from torchrepro_server.api.errors import ApiError
from torchrepro_server.api.models import JobView, Page, view_jobs
from torchrepro_server.service import Service
from torchrepro_server.store import blobs
from torchrepro_server.store.bugs import edits, queue
from torchrepro_server.store.bugs.tables import Bug

router = APIRouter(prefix="/bugs", tags=["bugs"])


def load_bug(service: ServiceDep, bug_id: int) -> Bug:
    with service.database.read() as session:
        return edits.find(session, bug_id)


BugDep = Annotated[Bug, Depends(load_bug)]


@router.get("")
def list_bugs(service: ServiceDep, wanted: Annotated[queue.BugQuery, Query()]) -> Page[BugView]:
    """The queue. Bugs that were merged into others are left out."""
    with service.database.read() as session:
        rows, following = queue.page(session, wanted)
        return Page(items=[BugView.model_validate(row) for row in rows], next=following)


@router.get("/{bug_id}")
def get_bug(service: ServiceDep, bug_id: int) -> BugDetail:
    """One bug, with its results and its history. `/api/v1/jobs?bug_id=N` lists its jobs."""
    with service.database.read() as session:
        return view_bug(session, edits.find(session, bug_id))


@router.patch("/{bug_id}")
def change_bug(service: ServiceDep, caller: Caller, bug_id: int, change: edits.BugChange) -> BugDetail:
    """Change the fields that are sent. Null clears one."""
    with service.database.write() as session:
        return view_bug(session, edits.change(session, bug_id, change, caller.name))


@router.delete("/{bug_id}", status_code=204)
def delete_bug(service: ServiceDep, bug_id: int) -> None:
    """Remove a bug that has no jobs left, and with it the last copy of its repro."""
    with service.database.write() as session:
        edits.remove(session, bug_id)


@router.post("/{bug_id}/merge")
def merge_bug(service: ServiceDep, caller: Caller, bug_id: int, merge: MergeRequest) -> BugDetail:
    """Merge it into another bug, which takes its jobs from now on. Answers with that bug."""
    with service.database.write() as session:
        return view_bug(session, edits.merge(session, bug_id, merge.into, caller.name))


@router.post("/{bug_id}/unmerge")
def unmerge_bug(service: ServiceDep, caller: Caller, bug_id: int) -> BugDetail:
    """Undo its merge. It gets back every job that has its fingerprint."""
    with service.database.write() as session:
        return view_bug(session, edits.unmerge(session, bug_id, caller.name))


@router.post("/{bug_id}/recheck", status_code=202)
def recheck_bug(service: ServiceDep, caller: Caller, bug_id: int, where: RecheckRequest | None = None) -> Page[JobView]:
    """Queue jobs that run its repro. Each one's result is in the bug's `runtimes` once it is done."""
    queued = recheck.recheck(service, caller, bug_id, where.runtime if where else None)
    with service.database.read() as session:
        return Page(items=view_jobs(session, queued))


@router.get("/{bug_id}/repro.py", response_class=Response)
def get_bug_repro(service: ServiceDep, bug: BugDep) -> Response:
    """The best repro of all its jobs. It is kept for good."""
    return _file(service, bug, "repro.py", bug.repro_id)


@router.get("/{bug_id}/issue.md", response_class=Response)
def get_bug_issue(service: ServiceDep, bug: BugDep) -> Response:
    """The fullest draft of a GitHub issue."""
    return _file(service, bug, "issue.md", bug.issue_id)


def _file(service: Service, bug: Bug, name: str, blob_id: int | None) -> Response:
    if blob_id is None:
        raise ApiError(404, f"Bug {bug.id} has no {name}.", "Retry one of its jobs with a larger budget.")
    headers = file_headers(name, inline=True)
    return StreamingResponse(blobs.stream(service.database, blob_id), media_type=TEXT, headers=headers)
