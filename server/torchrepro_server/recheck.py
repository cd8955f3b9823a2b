"""Running a bug's repro again, on one runtime or on all."""

from torchrepro_server import submission
from torchrepro_server.recheck_jobs import jobs_for
from torchrepro_server.service import Service
from torchrepro_server.store import jobs, workers
from torchrepro_server.store.bug_tables import Bug
from torchrepro_server.store.bugs import edits
from torchrepro_server.store.tables import Job, Token


def runtimes_for(bug: Bug, fleet: workers.Fleet) -> dict[str, str]:
    """The torch of each live runtime on the bug's device. A pass on another device would say nothing."""
    return dict(sorted((offer.name, offer.torch) for offer in fleet.live if offer.device == bug.device))


def recheck(service: Service, caller: Token, bug_id: int, runtime: str | None, runs: int) -> list[Job]:
    """Queue `runs` jobs for the runtime, or for each live one."""
    with service.database.read() as session:
        bug = edits.find_unmerged(session, bug_id)
        fleet = workers.fleet(session)
    if bug.repro_id is None:
        raise jobs.ConflictError(f"Bug {bug.id} has no repro to run.", "Retry one of its jobs with a larger budget.")
    if runtime:
        fleet.require_known(bug.device, runtime)
    names = [runtime] if runtime else list(runtimes_for(bug, fleet))
    if not names:
        raise jobs.ConflictError(f"No live worker offers the device {bug.device}.", "Start one, or name a runtime.")
    return submission.queue_all(service, caller, jobs_for(service.database, service.settings, bug, names * runs))
