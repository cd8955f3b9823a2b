import io
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import func
from sqlmodel import select

from tests.service.harness import REPRO, crash_report
from torchrepro_server.store import blobs, jobs, sweeps
from torchrepro_server.store.attempts import LeaseLostError
from torchrepro_server.store.database import now
from torchrepro_server.store.tables import Artifact, Chunk, JobEvent

LARGE = random.Random(0).randbytes(2 * blobs.CHUNK_BYTES + 5)


def count(api, table):
    with api.database.read() as session:
        return session.exec(select(func.count()).select_from(table)).one()


def backdate(api, job_id, days, *columns):
    with api.database.write() as session:
        job = jobs.lock(session, job_id)
        for column in columns:
            setattr(job, column, now(session) - timedelta(days=days))


def lose_worker(api, job_id):
    backdate(api, job_id, 1, "lease_until")
    sweeps.expire_leases(api.database, api.settings)
    return api.job(job_id)


def assert_cannot_write(api, attempt):
    writes = [attempt.heartbeat, attempt.hand_back, lambda: attempt.finish({}), lambda: attempt.fail("a", "b", {})]
    for write in [*writes, lambda: api.publish(attempt)]:
        with pytest.raises(LeaseLostError):
            write()


def test_blobs_come_back_whole_and_are_stored_once(each_api):
    for data in (b"", b"x", LARGE[: blobs.CHUNK_BYTES], LARGE):
        assert blobs.read(each_api.database, blobs.put(each_api.database, io.BytesIO(data)).id) == data
    chunks = count(each_api, Chunk)
    blobs.put(each_api.database, io.BytesIO(LARGE))
    assert count(each_api, Chunk) == chunks


def test_writers_of_the_same_content_agree_on_one_blob(each_api):
    with ThreadPoolExecutor(4) as pool:
        [blob_id] = set(pool.map(lambda _: blobs.put(each_api.database, io.BytesIO(LARGE)).id, range(4)))
    assert blobs.read(each_api.database, blob_id) == LARGE


def test_a_heartbeat_gets_through_between_the_chunks_of_a_blob(each_api):
    attempt = each_api.claim(each_api.upload())
    chunks_at_heartbeat = []

    class Interrupted(io.BytesIO):
        def read(self, size):
            attempt.heartbeat()
            chunks_at_heartbeat.append(count(each_api, Chunk))
            return super().read(size)

    blobs.put(each_api.database, Interrupted(LARGE))
    assert sorted(set(chunks_at_heartbeat)) == [1, 2, 3, 4]


def test_one_of_many_workers_gets_a_job(each_api):
    job_id = each_api.upload()
    with ThreadPoolExecutor(8) as pool:
        assert sum(attempt is not None for attempt in pool.map(each_api.claim, [job_id] * 8)) == 1


def test_an_expired_lease_cannot_write_before_or_after_the_next_claim(each_api):
    job_id = each_api.upload()
    stale = each_api.claim(job_id)
    backdate(each_api, job_id, 1, "lease_until")
    assert_cannot_write(each_api, stale)
    sweeps.expire_leases(each_api.database, each_api.settings)
    fresh = each_api.claim(job_id)
    assert_cannot_write(each_api, stale)
    assert count(each_api, Artifact) == 0
    fresh.finish({})
    assert_cannot_write(each_api, fresh)


def test_a_job_fails_after_three_lost_attempts_and_handing_back_is_none(each_api):
    job_id = each_api.upload()
    each_api.claim(job_id).hand_back()
    statuses = [lose_worker(each_api, each_api.claim(job_id).job.id)["status"] for _ in range(3)]
    assert statuses == ["queued", "queued", "failed"]
    assert "3 attempts" in each_api.job(job_id)["error"]["cause"]


def test_a_published_repro_stands_when_its_worker_is_lost(each_api):
    job_id = each_api.upload()
    each_api.publish(each_api.claim(job_id))
    assert lose_worker(each_api, job_id)["status"] == "done"
    assert each_api.client.get(f"/api/v1/jobs/{job_id}/repro.py").text == REPRO


def test_a_cancelled_or_deleted_job_is_neither_claimed_nor_written(each_api):
    queued, running, deleted = (each_api.upload() for _ in range(3))
    attempts = [each_api.claim(running), each_api.claim(deleted)]
    for job_id in (queued, running):
        assert each_api.client.post(f"/api/v1/jobs/{job_id}/cancel").json()["status"] == "cancelled"
    assert each_api.client.delete(f"/api/v1/jobs/{deleted}").status_code == 204
    assert [each_api.claim(job_id) for job_id in (queued, running, deleted)] == [None] * 3
    for attempt in attempts:
        assert_cannot_write(each_api, attempt)


def test_retention_removes_old_ended_jobs_and_what_only_they_used(each_api):
    old, young, waiting = each_api.upload(), each_api.upload(), each_api.upload()
    each_api.claim(old).hand_back()
    each_api.complete(old, crash_report(fingerprint=None), {"only-here.bin": LARGE})
    each_api.complete(young)
    backdate(each_api, old, 91, "created_at", "finished_at")
    backdate(each_api, young, 91, "created_at")
    backdate(each_api, waiting, 91, "created_at")
    chunks = count(each_api, Chunk)

    sweeps.apply_retention(each_api.database, each_api.settings)
    assert count(each_api, Chunk) == chunks
    blobs.collect_garbage(each_api.database, grace=timedelta(0))

    assert {job["id"] for job in each_api.client.get("/api/v1/jobs").json()["items"]} == {young, waiting}
    assert count(each_api, Chunk) == chunks - 4  # The large file's three, and the report.
    assert count(each_api, JobEvent) == 0
    assert each_api.client.get(f"/api/v1/jobs/{young}/repro.py").text == REPRO
