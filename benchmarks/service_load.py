"""The service's speed and memory, on both databases: `python -m benchmarks.service_load`."""

import os
import re
import socket
import statistics
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

from sqlalchemy import insert, text
from sqlmodel import select

from tests.service.deployment import Deployment, Part, stand_in
from tests.service.servers import Postgres, Redis, eventually, is_alive
from torchrepro_server.store.tables import Job

MIB = 2**20


@contextmanager
def running(servers: tuple[Postgres, Redis] | None, **settings: object) -> Iterator[tuple[Deployment, Part, Part]]:
    """A deployment with its API and its worker, which for `serve` are one."""
    settings |= {"database_url": servers[0].new_database(), "broker_url": servers[1].url} if servers else {}
    with tempfile.TemporaryDirectory() as folder, closing(Deployment(Path(folder), **settings)) as deployment:
        if servers:
            api, [worker] = deployment.team()
        else:
            api = worker = deployment.serve()
        yield deployment, api, worker


def timed(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def spread(seconds: list[float]) -> str:
    return f"median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s of {len(seconds)}"


def overhead(deployment: Deployment) -> str:
    delays = []
    for _ in range(20):
        began = time.time()
        delays.append(deployment.facts("tell(began=BEGAN)")["began"] - began)
    return spread(delays)


def cancelling(deployment: Deployment, worker: Part) -> str:
    def once() -> float:
        job_id = deployment.submit("linger()")
        deployment.await_lingering(job_id)
        _, *sandbox = worker.workers()
        began = time.perf_counter()
        deployment.client.post(f"/api/v1/jobs/{job_id}/cancel")
        eventually(lambda: not any(map(is_alive, sandbox)))
        return time.perf_counter() - began

    return spread([once() for _ in range(10)])


def large_upload(deployment: Deployment, api: Part) -> str:
    """The API's peak memory, and the longest gap between the heartbeats of a job that runs meanwhile."""

    def upload(size: int) -> str:
        archive = deployment.folder / "project.zip"
        with zipfile.ZipFile(archive, "w") as zipped:
            zipped.writestr("train.py", stand_in())
            zipped.writestr("weights.bin", os.urandom(size - 1024))
        with archive.open("rb") as file:
            response = deployment.client.post("/api/v1/jobs", files={"script": file}, data={"entry": "train.py"})
        return str(response.raise_for_status().json()["id"])

    def memory(field: str) -> int:
        return int(re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{api.process.pid}/status").read_text())[0]) // 1024

    deployment.wait(upload(MIB))
    job_id = deployment.submit("linger()")
    deployment.await_lingering(job_id)
    Path(f"/proc/{api.process.pid}/clear_refs").write_text("5")
    before = memory("VmRSS")
    leases = set()
    with ThreadPoolExecutor(1) as pool:
        uploading = pool.submit(upload, 100 * MIB)
        while not uploading.done():
            with deployment.database.read() as session:
                leases.add(session.exec(select(Job.lease_until).where(Job.id == job_id)).one())
            time.sleep(0.1)
    peak = memory("VmHWM")
    deployment.client.post(f"/api/v1/jobs/{job_id}/cancel")
    deployment.wait(uploading.result())
    beats = sorted(filter(None, leases))
    gap = max((later - earlier).total_seconds() for earlier, later in pairwise(beats))
    return f"{before} MiB before, {peak} MiB at the peak ({peak / before:.2f}x); longest heartbeat gap {gap:.2f} s"


def fill(deployment: Deployment, count: int) -> None:
    """Copies of a real job, report and all."""
    job_id = deployment.finish()["id"]
    with deployment.database.read() as session:
        row = session.get_one(Job, job_id).model_dump()
    for start in range(0, count, 2000):
        copies = [
            row | {"id": f"{number:016x}", "created_at": row["created_at"] - timedelta(seconds=number + 1)}
            for number in range(start, min(count, start + 2000))
        ]
        with deployment.database.write() as session:
            session.connection().execute(insert(Job), copies)
    with deployment.database.write() as session:
        session.connection().execute(text("ANALYZE"))


def listing(idle: Deployment, loaded: Deployment) -> Iterator[str]:
    """The two services are asked in turn, so that whatever else the machine is doing falls on both alike."""
    fill(loaded, 100_000)
    loaded.await_lingering(loaded.submit("linger()"))
    queued = [loaded.submit() for _ in range(50)]
    with ExitStack() as stack:
        for number in range(200):
            path = f"/api/v1/jobs/{queued[number % 50]}" + ("?wait=600" if number % 2 else "/events")
            waiter = stack.enter_context(socket.create_connection(("127.0.0.1", loaded.port)))
            waiter.sendall(f"GET {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {loaded.token}\r\n\r\n".encode())
        eventually(lambda: "torchrepro_waiting_clients 200.0" in loaded.client.get("/metrics").text)
        for query in ("", "?status=done", "?verdict=crash&limit=200"):
            times: dict[Deployment, list[float]] = {idle: [], loaded: []}
            for _ in range(200):
                for deployment, seconds in times.items():
                    seconds.append(
                        deployment.client.get(f"/api/v1/jobs{query}").raise_for_status().elapsed.total_seconds()
                    )
            small, large = (statistics.median(seconds) * 1000 for seconds in times.values())
            yield f"/api/v1/jobs{query}: {small:.1f} ms idle, {large:.1f} ms loaded ({large / small:.2f}x)"


def measure(name: str, servers: tuple[Postgres, Redis] | None) -> None:
    with running(servers) as (deployment, api, worker):
        print(name, "upload to the engine's start:", overhead(deployment), flush=True)
        print(name, "cancel to the last process's end:", cancelling(deployment, worker), flush=True)
        print(name, "100 MiB upload:", large_upload(deployment, api), flush=True)
        if servers:
            servers[1].kill()
            print(name, "upload with Redis down:", spread([timed(deployment.submit) for _ in range(20)]), flush=True)
            servers[1].start()
    with running(servers) as (idle, _, idle_worker):
        fill(idle, 1000)
        if servers:
            idle_worker.stop()  # It shares the other service's broker.
        with running(servers) as (loaded, _, _):
            for line in listing(idle, loaded):
                print(name, line, flush=True)


if __name__ == "__main__":
    measure("embedded", None)
    with closing(Postgres()) as postgres, closing(Redis()) as redis:
        measure("team", (postgres, redis))
