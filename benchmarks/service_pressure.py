"""A request under pressure, beside the same on an idle service: `python -m benchmarks.service_pressure [RUN...]`."""

import json
import multiprocessing
import os
import re
import statistics
import sys
import time
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from datetime import timedelta
from functools import partial
from itertools import count
from pathlib import Path

import httpx2
from sqlalchemy import func, update
from sqlmodel import select

from benchmarks.history import SEARCHES, fill_history
from benchmarks.service_load import MIB, running, timed
from tests.service.deployment import Deployment, Part, stand_in
from tests.service.servers import Postgres, Redis
from torchrepro_server.store.tables import Job, utc_now

Servers = tuple[Postgres, Redis] | None

PAUSE = 0.05
_numbers = count()


def compare(idle: list[float], loaded: list[float]) -> str:
    calm, busy = statistics.median(idle), statistics.median(loaded)
    return (
        f"median {calm * 1000:.1f} ms idle, {busy * 1000:.1f} ms loaded ({busy / calm:.2f}x); "
        f"worst {max(idle) * 1000:.0f} ms of {len(idle)} idle, {max(loaded) * 1000:.0f} ms of {len(loaded)} loaded"
    )


def sample(request: Callable[[], object], going_on: Callable[[int], bool]) -> list[float]:
    seconds: list[float] = []
    while going_on(len(seconds)):
        seconds.append(timed(request))
        time.sleep(PAUSE)
    return seconds


def small_upload(deployment: Deployment) -> None:
    """100 bytes that were never stored before."""
    script = f"print({next(_numbers)})".ljust(99) + "\n"
    deployment.client.post("/api/v1/jobs", files={"script": ("small.py", script)}).raise_for_status()


def send(url: str, token: str, path: Path) -> None:
    with path.open("rb") as file, httpx2.Client(timeout=600, trust_env=False) as client:
        headers = {"Authorization": f"Bearer {token}"}
        client.post(f"{url}/api/v1/jobs", files={"script": file}, headers=headers).raise_for_status()


def during_uploads(deployment: Deployment, paths: list[Path], request: Callable[[], object]) -> str:
    """The uploads come from processes of their own, so that they do not slow the client that measures."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(len(paths), context, os.nice, (19,)) as pool:
        list(pool.map(time.sleep, [2] * len(paths)))
        idle = sample(request, lambda done: done < 60)
        began = time.monotonic()
        uploads = [pool.submit(send, deployment.url, deployment.token, path) for path in paths]
        loaded = sample(request, lambda _: not all(upload.done() for upload in uploads))
        seconds = time.monotonic() - began
    for upload in uploads:
        upload.result()
    return f"{compare(idle, loaded)}; the four took {seconds:.0f} s"


@contextmanager
def with_busy_worker(servers: Servers) -> Iterator[tuple[Deployment, Part]]:
    """A job runs and sends its heartbeats, and the uploads wait behind it."""
    with running(servers, max_queued=10**6, max_queued_per_token=10**6) as (deployment, api, _):
        deployment.await_lingering(deployment.submit("linger(3000)", budget=3000))
        yield deployment, api


def numbers_script(number: int) -> str:
    return f"weights_{number} = [" + "0.12345, " * (int(1.6 * MIB) // 9) + "]\n"


def large_notebook(number: int) -> str:
    output = {"output_type": "stream", "name": "stdout", "text": ["step 1000 loss 0.1234567\n"] * (40 * MIB // 30)}
    return json.dumps({"cells": [{"cell_type": "code", "source": f"print({number})", "outputs": [output]}]})


def parsing(servers: Servers) -> Iterator[str]:
    for suffix, make in ((".py", numbers_script), (".ipynb", large_notebook)):
        with with_busy_worker(servers) as (deployment, api):
            paths = [deployment.folder / f"heavy_{number}{suffix}" for number in range(4)]
            for number, path in enumerate(paths):
                path.write_text(make(number))
            process = Path(f"/proc/{api.process.pid}")
            (process / "clear_refs").write_text("5")
            before = _mebibytes(process, "VmRSS")
            health = during_uploads(deployment, paths, partial(deployment.client.get, "/healthz"))
            peak = _mebibytes(process, "VmHWM")
            what = f"four {suffix} of {paths[0].stat().st_size / MIB:.1f} MiB"
            yield f"{what}: the API has {before} MiB before, {peak} MiB at the peak ({peak / before:.2f}x)"
            yield f"{what}: /healthz {health}"


def _mebibytes(process: Path, field: str) -> int:
    return int(re.findall(rf"{field}:\s+(\d+)", (process / "status").read_text())[0]) // 1024


def uploading(servers: Servers) -> Iterator[str]:
    with with_busy_worker(servers) as (deployment, _):
        paths = [deployment.folder / f"project_{number}.zip" for number in range(4)]
        for path in paths:
            with zipfile.ZipFile(path, "w") as zipped:
                zipped.writestr("train.py", stand_in())
                zipped.writestr("weights.bin", os.urandom(100 * MIB - 1024))
        os.sync()
        times = during_uploads(deployment, paths, partial(small_upload, deployment))
        yield f"a small upload during four of 100 MiB: {times}"


def searching(servers: Servers) -> Iterator[str]:
    """The two services are asked in turn, so that whatever else the machine is doing falls on both alike."""
    with running(servers) as (small, _, small_worker):
        fill_history(small, 1000)
        if servers:
            small_worker.stop()  # It shares the other service's broker.
        with with_busy_worker(servers) as (large, api):
            seconds = fill_history(large, 100_000)
            yield f"indexing 100,000 jobs took {seconds:.0f} s"
            for path in SEARCHES:
                times: dict[Deployment, list[float]] = {small: [], large: []}
                found = {}
                for _ in range(40):
                    for deployment, taken in times.items():
                        response = deployment.client.get(path).raise_for_status()
                        taken.append(response.elapsed.total_seconds())
                        found[deployment] = len(response.json()["items"])
                yield f"{path} finds {found[small]} and {found[large]}: {compare(*times.values())}"
            yield f"a small upload with 100,000 jobs past retention: {_during_retention(large, api)}"


def _during_retention(deployment: Deployment, api: Part) -> str:
    """The API applies retention as it starts."""

    def stored() -> int:
        with deployment.database.read() as session:
            return session.exec(select(func.count()).where(Job.status == "done")).one()

    idle = sample(partial(small_upload, deployment), lambda done: done < 200)
    api.stop()
    with deployment.database.write() as session:
        long_ago = utc_now() - timedelta(days=365)
        session.exec(update(Job).where(Job.status == "done").values(created_at=long_ago, finished_at=long_ago))
    os.sync()
    api.start()
    deployment.await_workers(1)
    small_upload(deployment)
    before, began = stored(), time.monotonic()
    loaded = sample(partial(small_upload, deployment), lambda done: done < 200)
    assert stored() > 0, "retention ended before the measurement did"
    return f"{compare(idle, loaded)}; {(before - stored()) / (time.monotonic() - began):.0f} jobs removed a second"


RUNS = {"parsing": parsing, "uploading": uploading, "searching": searching}


def main(names: list[str]) -> None:
    with closing(Postgres()) as postgres, closing(Redis()) as redis:
        for name in names or RUNS:
            for kind, servers in (("embedded", None), ("team", (postgres, redis))):
                for line in RUNS[name](servers):
                    print(kind, line, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
