"""The triage queue, and one bug."""

from fastapi import APIRouter, Response

from torchrepro_server.api.bug_models import view_bug
from torchrepro_server.api.dependencies import ServiceDep
from torchrepro_server.pages.previews import preview
from torchrepro_server.pages.rendering import VisitorDep
from torchrepro_server.recheck import runtimes_for
from torchrepro_server.store import jobs, workers
from torchrepro_server.store.bugs import edits, queue
from torchrepro_server.store.tables import ENDED

router = APIRouter()


@router.get("/bugs")
def list_bugs(service: ServiceDep, visitor: VisitorDep) -> Response:
    query = visitor.filters(queue.BugQuery)
    with service.database.read() as session:
        bugs, following = queue.page(session, query)
        counts, assignees = queue.count_by_state(session, query), queue.assignees(session)
    return visitor.render(
        "bugs.html", section="bugs", query=query, bugs=bugs, following=following, counts=counts, assignees=assignees
    )


@router.get("/bugs/{bug_id}")
def show_bug(service: ServiceDep, visitor: VisitorDep, bug_id: int) -> Response:
    with service.database.read() as session:
        bug = edits.find(session, bug_id)
        view = view_bug(session, bug)
        recent, more = jobs.page(session, jobs.JobFilter(task="minify", bug_id=bug.id), None, 10)
        rechecks, _ = jobs.page(session, jobs.JobFilter(task="recheck", bug_id=bug.id), None, 10)
        alike, _ = queue.page(session, queue.BugQuery(verdict=bug.verdict, sort="recent"))
        runtimes, assignees = runtimes_for(bug, workers.fleet(session)), queue.assignees(session)
    # Of a runtime's rechecks only the latest matters, and only while it has no result to show.
    latest = {job.runtime: job for job in reversed(rechecks)}
    unsettled = [job for job in latest.values() if job.status not in ("done", "cancelled")]
    return visitor.render(
        "bug.html",
        section="bugs",
        bug=view,
        repro=preview(service.database, bug.repro_id),
        issue=preview(service.database, bug.issue_id),
        jobs=recent,
        more_jobs=more is not None,
        rechecks=unsettled,
        busy=any(job.status not in ENDED for job in [*unsettled, *recent]),
        alike=[other for other in alike if other.id != bug.id],
        runtimes=runtimes,
        assignees=sorted({*assignees, visitor.name}),
    )
