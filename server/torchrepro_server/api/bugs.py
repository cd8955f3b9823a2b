"""Routes of the triage queue."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import StreamingResponse

from torchrepro_minify.draft import retitled
from torchrepro_server import recheck
from torchrepro_server.api.artifacts import TEXT, file_headers
from torchrepro_server.api.auth import Caller
from torchrepro_server.api.bug_models import BugDetail, BugView, EditConflict, MergeRequest, RecheckRequest, view_bug
from torchrepro_server.api.dependencies import BugId, ServiceDep
from torchrepro_server.api.errors import ApiError, Problem
from torchrepro_server.api.models import JobView, Page, view_jobs
from torchrepro_server.service import Service
from torchrepro_server.store import blobs
from torchrepro_server.store.bug_tables import Bug
from torchrepro_server.store.bugs import edits, merging, queue
from torchrepro_server.store.previews import preview

router = APIRouter(prefix="/bugs", tags=["bugs"])


def load_bug(service: ServiceDep, bug_id: BugId) -> Bug:
    with service.database.read() as session:
        return edits.find(session, bug_id)


BugDep = Annotated[Bug, Depends(load_bug)]


@router.get("")
def list_bugs(service: ServiceDep, wanted: Annotated[queue.BugQuery, Query()]) -> Page[BugView]:
    """The queue. Bugs that were merged into others show only in a search."""
    with service.database.read() as session:
        rows, following = queue.page(session, wanted)
        return Page(items=[BugView.model_validate(row) for row in rows], next=following)


@router.get("/{bug_id}")
def get_bug(service: ServiceDep, bug_id: BugId) -> BugDetail:
    """One bug, with its results and its history. `/api/v1/jobs?bug_id=N` lists its jobs."""
    with service.database.read() as session:
        return view_bug(session, edits.find(session, bug_id))


@router.patch("/{bug_id}", response_model=BugDetail, responses={409: {"model": EditConflict | Problem}})
def change_bug(service: ServiceDep, caller: Caller, bug_id: BugId, change: edits.BugChange) -> BugDetail | Response:
    """Change the fields that are sent. Null clears one. With `version`, nobody's later edit is overwritten.

    Edits to different fields do not conflict. The title follows the bug's draft until someone sets it. Assignees that
    differ only in case are one person.
    """
    with service.database.write() as session:
        try:
            return view_bug(session, edits.change(session, bug_id, change, caller.name))
        except edits.StaleEditError as stale:
            current = dict(view_bug(session, stale.bug))
            conflict = EditConflict(**current, cause=stale.cause, mend=stale.mend, conflicts=stale.fields)
            return Response(conflict.model_dump_json(), 409, media_type="application/json")


@router.delete("/{bug_id}", status_code=204)
def delete_bug(service: ServiceDep, bug_id: BugId) -> None:
    """Remove a bug that has no jobs left but rechecks. Those go too, and with them the last copy of its repro."""
    with service.database.write() as session:
        edits.remove(session, bug_id)


@router.post("/{bug_id}/merge")
def merge_bug(service: ServiceDep, caller: Caller, bug_id: BugId, merge: MergeRequest) -> BugDetail:
    """Merge it into another bug, which takes its jobs from now on. Answers with that bug."""
    with service.database.write() as session:
        return view_bug(session, merging.merge(session, bug_id, merge.into, caller.name))


@router.post("/{bug_id}/unmerge")
def unmerge_bug(service: ServiceDep, caller: Caller, bug_id: BugId) -> BugDetail:
    """Undo its merge. It gets back every job that has its fingerprint.

    If only its failures had made the other bug regress, that one is `fixed` again, with `fixed_in` worked out anew.
    If it was `fixed` itself and came back while it was merged, it is `regressed`.
    """
    with service.database.write() as session:
        return view_bug(session, merging.unmerge(session, bug_id, caller.name))


@router.post("/{bug_id}/recheck", status_code=202)
def recheck_bug(
    service: ServiceDep, caller: Caller, bug_id: BugId, where: RecheckRequest | None = None
) -> Page[JobView]:
    """Queue jobs that run its repro. Each one's result is in the bug's `runtimes` once it is done."""
    where = where or RecheckRequest()
    queued = recheck.recheck(service, caller, bug_id, where.runtime, where.runs)
    with service.database.read() as session:
        return Page(items=view_jobs(session, queued))


@router.get("/{bug_id}/repro.py", response_class=Response)
def get_bug_repro(service: ServiceDep, bug: BugDep) -> Response:
    """The best repro of all its jobs. It is kept for good.

    In order, the best is verified, fails on every run, holds none of the user's data, needs no library and is shortest.
    """
    return _file(service, bug, "repro.py", bug.repro_id)


@router.get("/{bug_id}/issue.md", response_class=Response)
def get_bug_issue(service: ServiceDep, bug: BugDep) -> Response:
    """The fullest draft of a GitHub issue, under the bug's title."""
    # No draft of the engine's is too large to hold, but an upload can write one of its own.
    if (draft := preview(service.database, bug.issue_id)) is None:
        return _file(service, bug, "issue.md", bug.issue_id)
    headers = file_headers("issue.md", inline=True)
    return Response(retitled(draft, bug.titled_report()), media_type=TEXT, headers=headers)


def _file(service: Service, bug: Bug, name: str, blob_id: int | None) -> Response:
    if blob_id is None:
        raise ApiError(404, f"Bug {bug.id} has no {name}.", "Retry one of its jobs with a larger budget.")
    headers = file_headers(name, inline=True)
    return StreamingResponse(blobs.stream(service.database, blob_id), media_type=TEXT, headers=headers)
