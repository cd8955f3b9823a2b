"""Many jobs while parts are killed, and the audit afterwards. The tests run it small, the benchmark at full size."""

import hashlib
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx2
from sqlalchemy import text

from tests.service.chaos_loads import StandInLoad
from tests.service.servers import eventually

# The database itself records every write of a status after the end, and every end, whatever the service believes.
ENDED = "('done', 'failed', 'cancelled')"
WHEN = f"WHEN (NEW.status <> OLD.status AND (NEW.status IN {ENDED} OR OLD.status IN {ENDED}))"
AUDIT = {
    "sqlite": [f"CREATE TRIGGER ending AFTER UPDATE ON job {WHEN} BEGIN INSERT INTO ending VALUES (NEW.id); END"],
    "postgresql": [
        "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS "
        "'BEGIN INSERT INTO ending VALUES (NEW.id); RETURN NEW; END'",
        f"CREATE TRIGGER ending AFTER UPDATE ON job FOR EACH ROW {WHEN} EXECUTE FUNCTION note()",
    ],
}


def restart(part, pause=0.5):
    def fault():
        part.kill()
        time.sleep(pause)
        part.start()

    return fault


def team_faults(api, workers, postgres, redis_server):
    return {
        **{f"kill worker {number}": restart(worker) for number, worker in enumerate(workers)},
        "kill the API": restart(api),
        "kill Redis": restart(redis_server),
        "flush Redis": lambda: redis_server.client.flushall(),
        "kill PostgreSQL": restart(postgres),
    }


def run(deployment, faults, jobs, rounds, load=StandInLoad, seed=0):
    """Spread every fault, `rounds` times over, among the jobs. Asserts what must hold, and returns figures."""
    with deployment.database.engine.execution_options(writes=True).begin() as connection:
        for statement in ["CREATE TABLE ending (job_id TEXT)", *AUDIT[connection.dialect.name]]:
            connection.execute(text(statement))
    plan = list(faults) * rounds
    random.Random(seed).shuffle(plan)
    allowed = threading.Semaphore(0)
    share = -(-jobs // (len(plan) + 1))
    began = time.monotonic()

    with ThreadPoolExecutor(1) as pool:
        uploading = pool.submit(lambda: [_upload(deployment, load, number, allowed) for number in range(jobs)])
        try:
            for count, name in enumerate(plan, 1):
                # Each fault falls while jobs run, others wait, and more are being uploaded.
                allowed.release(share)
                eventually(partial(_busy, deployment, min(jobs, count * share), share), 300, "progress")
                faults[name]()
        finally:
            allowed.release(jobs)
        accepted = uploading.result()
    eventually(lambda: not _statuses(deployment).keys() & {"queued", "running"}, 600, "every job's end")
    seconds = time.monotonic() - began
    eventually(lambda: deployment.health().get("status"), what="the API")
    return {"faults": len(plan), "seconds": round(seconds), **_audit(deployment, load, accepted)}


def _upload(deployment, load, number, allowed):
    allowed.acquire()
    request = {"content": load.script(number), "params": load.options, "headers": {"Idempotency-Key": f"job-{number}"}}

    def send():
        try:
            response = deployment.client.post("/api/v1/jobs", **request)
        except httpx2.TransportError:
            return None
        assert response.status_code in (202, 429, 503), response.text
        return response.json().get("id")

    return eventually(send, 300, f"upload {number}")


def _statuses(deployment):
    with deployment.database.engine.connect() as connection:
        return Counter(dict(connection.execute(text("SELECT status, count(*) FROM job GROUP BY status")).all()))


def _busy(deployment, released, backlog):
    """True once the service has caught up and a job is running, or when it has ended every job before we looked."""
    statuses = _statuses(deployment)
    left = released - statuses["done"] - statuses["failed"]
    return left == 0 or (left <= backlog and statuses["running"] > 0)


def _audit(deployment, load, accepted):
    with deployment.database.engine.connect() as connection:
        endings = Counter(connection.execute(text("SELECT job_id FROM ending")).scalars())
        stored = set(connection.execute(text("SELECT id FROM job")).scalars())
        lost = connection.execute(text("SELECT sum(lost_attempts) FROM job")).scalar_one()
    assert len(set(accepted)) == len(accepted)
    assert stored == set(accepted), "an upload was lost, or queued twice"
    assert endings == Counter(accepted), f"not every job ended exactly once: {endings}"

    statuses = Counter()
    for number, job_id in enumerate(accepted):
        job = deployment.job(job_id)
        statuses[job["status"]] += 1
        if job["status"] == "failed":
            assert "lost its worker" in job["error"]["cause"], job
            continue
        listed = deployment.artifacts(job_id)
        files = {name: deployment.artifact(job_id, name) for name in listed}
        assert all(hashlib.sha256(files[name]).hexdigest() == listed[name]["sha256"] for name in listed)
        load.check(number, job, files)
    return {"done": statuses["done"], "failed": statuses["failed"], "lost attempts": lost}
