"""A made-up history of jobs and bugs, written straight into a service's database."""

import io
import random
import time
from datetime import timedelta

from sqlalchemy import insert, text

from tests.service.deployment import Deployment
from tests.service.harness import REPRO, crash_report
from torchrepro_server.store import blobs, schema
from torchrepro_server.store.bug_tables import Bug, Sighting
from torchrepro_server.store.tables import Artifact, Job, utc_now

BUGS = 200
OPS = ("cumsum", "scatter_add", "softmax", "index_put", "conv2d", "layer_norm", "topk", "einsum", "pad", "expm1")
SEARCHES = (
    "/api/v1/bugs?q=nowhere",
    "/api/v1/bugs?q=needle",
    "/api/v1/bugs?q=cumsum+stride",
    "/api/v1/bugs?q=train.py",
    "/api/v1/bugs?q=ranker",
    "/api/v1/bugs?q=ranker&limit=5",
    "/api/v1/jobs?q=nowhere",
    "/api/v1/jobs?q=needle",
    "/api/v1/jobs?q=cumsum+stride",
    "/api/v1/jobs?q=ranker&limit=5",
)
"""`needle` is in one job's title, `ranker` in 1% of names, `train.py` in half, and `cumsum` in a tenth of bugs."""


def fill_history(deployment: Deployment, jobs: int) -> float:
    """Returns the seconds that `migrate` took to index them. Every title is different."""
    database, chance, moment = deployment.database, random.Random(0), utc_now()
    repro = blobs.put(database, io.BytesIO(REPRO.encode()))
    bugs = [_bug(number, repro.id) for number in range(BUGS)]
    with database.write() as session:
        session.connection().execute(insert(Bug), [bug.model_dump() for bug in bugs])
    usual = Job(filename="", upload_id=repro.id, status="done", verdict="crash", has_repro=True).model_dump()
    file = {"name": "repro.py", "blob_id": repro.id, "size": repro.size, "sha256": repro.digest}
    for start in range(0, jobs, 1000):
        rows = []
        for number in range(start, start + 1000):
            bug, created = chance.choice(bugs), moment - timedelta(seconds=jobs - number)
            [name] = chance.choices(["train.py", f"model_{number}.py", "ranker.py"], [50, 49, 1])
            title = "needle" if number == 7 else f"Nightly run {number}"
            own = {"id": chance.randbytes(8).hex(), "title": title, "filename": name, "created_at": created}
            rows.append(usual | own | {"finished_at": created, "bug_id": bug.id, "report": bug.report})
        with database.write() as session:
            write = session.connection().execute
            write(insert(Job), rows)
            write(insert(Artifact), [file | {"job_id": row["id"]} for row in rows])
            write(insert(Sighting), [{"job_id": row["id"], "bug_id": row["bug_id"], "seen_at": moment} for row in rows])
    began = time.monotonic()
    schema.migrate(database)
    seconds = time.monotonic() - began
    with database.write() as session:
        if database.engine.dialect.name == "postgresql":  # Autovacuum would, within a minute.
            session.connection().execute(text("ANALYZE"))
    return seconds


def _bug(number: int, repro_id: int) -> Bug:
    op = OPS[number % len(OPS)]
    error = {"type": "AssertionError", "message": f"expected size {number}=={number}, stride 1==4 at dim=0 in {op}"}
    report = crash_report(summary=f"Inductor fails on `{op}`.", error=error, fingerprint=f"{number:016x}")
    return Bug(
        id=1000 + number,  # Clear of the numbers that the service gives out.
        fingerprint=report.fingerprint,
        title=f"[inductor] AssertionError on `{op}`",
        verdict=report.verdict,
        summary=report.summary,
        report=report.model_dump(mode="json"),
        repro_id=repro_id,
    )
