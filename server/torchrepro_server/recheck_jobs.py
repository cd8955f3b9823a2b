"""The jobs that run a bug's repro again."""

import io
import zipfile

from torchrepro_minify.contract.options import JobOptions
from torchrepro_server.settings import Settings
from torchrepro_server.store import blobs
from torchrepro_server.store.bug_tables import Bug
from torchrepro_server.store.database import Database
from torchrepro_server.store.tables import Job


def jobs_for(database: Database, settings: Settings, bug: Bug, names: list[str]) -> list[Job]:
    """One for each runtime in `names`, with its upload stored, and not yet queued."""
    assert bug.repro_id is not None
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(zipfile.ZipInfo("repro.py"), blobs.read(database, bug.repro_id))
        archive.writestr(zipfile.ZipInfo("report.json"), bug.parsed_report().model_dump_json())
    upload = blobs.put(database, packed)

    budget, patience = settings.usual_budget, settings.default_patience
    wanted = []
    for name in names:
        options = JobOptions(runtime=name, device=bug.device, budget=budget, patience=patience)
        job = Job(
            task="recheck",
            bug_id=bug.id,
            filename="recheck.zip",
            title=f"Recheck of bug {bug.id} on {name}",
            upload_id=upload.id,
            options=options.model_dump(mode="json"),
            device=bug.device,
            runtime=name,
        )
        wanted.append(job)
    return wanted
