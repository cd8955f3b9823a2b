"""How a bug's rechecks stand."""

from dataclasses import dataclass

from pydantic import ValidationError

from torchrepro_minify.contract.report import RuntimeResult
from torchrepro_server.store import artifacts, jobs
from torchrepro_server.store.database import Database
from torchrepro_server.store.previews import preview
from torchrepro_server.store.tables import ENDED, Job


@dataclass(frozen=True)
class Recheck:
    """The latest recheck on one runtime, or the next one while some have yet to end."""

    job: Job
    result: RuntimeResult | None
    waiting: int


def result_of(database: Database, job: Job) -> RuntimeResult | None:
    with database.read() as session:
        stored = artifacts.find(session, job.id, "recheck.json")
    try:
        return RuntimeResult.model_validate_json(preview(database, stored.blob_id if stored else None) or "")
    except ValidationError:
        return None


def latest(database: Database, bug_id: int) -> list[Recheck]:
    with database.read() as session:
        rows, _ = jobs.page(session, jobs.JobFilter(task="recheck", bug_id=bug_id), None, 200)
    found = []
    for runtime in dict.fromkeys(job.runtime for job in rows):
        own = [job for job in rows if job.runtime == runtime]
        waiting = [job for job in own if job.status not in ENDED]
        job = waiting[-1] if waiting else own[0]
        found.append(Recheck(job, result_of(database, job) if job.status == "done" else None, len(waiting)))
    return found
