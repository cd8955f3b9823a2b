"""Heavy work holds up nothing else. `benchmarks/service_pressure.py` has the figures."""

import ast
import io
import json
import os
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psutil
import pytest
from sqlmodel import update

from tests.intake.inputs import zipped
from tests.service.harness import SCRIPT
from tests.service.servers import eventually, is_alive
from torchrepro_server.checking import forker
from torchrepro_server.checking.lanes import weigh
from torchrepro_server.settings import MIB
from torchrepro_server.store import blobs, removal, sweeps
from torchrepro_server.store.tables import Job, utc_now

NUMBERS = "weights = [" + "0.12345, " * 180_000 + "]\n"


def post(api, script, name="train.py"):
    return api.client.post("/api/v1/jobs", files={"script": (name, script)})


def the_forker():
    [process] = [
        child for child in psutil.Process().children() if is_alive(child) and forker.__name__ in child.cmdline()
    ]
    return process


def test_the_api_parses_no_upload_itself(api, monkeypatch):
    parsed = []
    for module, name in ((ast, "parse"), (json, "loads")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda text, *a, real=real, **k: parsed.append(text) or real(text, *a, **k))
    notebook = json.dumps({"cells": [{"cell_type": "code", "source": "def unheard_of(:"}]})
    answers = [post(api, "def unheard_of(:"), post(api, notebook, "study.ipynb")]
    assert [text for text in parsed if "unheard_of" in str(text)] == []
    assert [(answer.status_code, "line 1" in answer.text) for answer in answers] == [(422, True)] * 2


@pytest.mark.parametrize(
    ("cap", "named"),
    [({"check_memory": "100MiB"}, "limit of 100 MiB of memory"), ({"check_seconds": 0.3}, "limit of 0.3 s")],
)
def test_a_check_past_its_cap_is_refused_by_name_and_leaves_nothing(make_harness, tmp_path, monkeypatch, cap, named):
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    api = make_harness(**cap)
    refused = post(api, NUMBERS)
    assert (refused.status_code, named in refused.json()["cause"]) == (422, True)
    assert list((tmp_path / "temp").iterdir()) == []
    assert post(api, SCRIPT).status_code == 202


def test_uploads_outlive_the_death_of_a_check_and_of_the_process_that_forks_them(api):
    api.upload()
    process = the_forker()
    eventually(lambda: not process.children())
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(post, api, NUMBERS)
        eventually(process.children)[0].kill()
        assert (answer.result().status_code, "died" in answer.result().json()["cause"]) == (503, True)
    process.kill()
    eventually(lambda: not is_alive(process))
    assert post(api, SCRIPT).status_code == 202


def test_an_archive_is_never_light():
    uploads = [SCRIPT.encode(), zipped({"train.py": SCRIPT}), bytes(MIB), bytes(5 * MIB)]
    assert [weigh([io.BytesIO(data)]) for data in uploads] == ["light", "medium", "medium", "heavy"]


def test_a_small_upload_does_not_wait_for_large_ones(api, monkeypatch):
    put, storing, go_on = blobs.put, threading.Event(), threading.Event()

    def put_large_ones_slowly(database, data):
        if weigh([data]) == "heavy":
            storing.set()
            go_on.wait()
        return put(database, data)

    monkeypatch.setattr(blobs, "put", put_large_ones_slowly)
    large = zipped({"train.py": SCRIPT, "weights.bin": os.urandom(5 * MIB)})
    with ThreadPoolExecutor(5) as pool:
        try:
            waiting = [pool.submit(post, api, large, "project.zip") for _ in range(4)]
            lane = api.service.lanes.for_upload([io.BytesIO(large)])
            eventually(lambda: storing.is_set() and lane.statistics().tasks_waiting == 3)
            assert pool.submit(post, api, SCRIPT).result(90).status_code == 202
        finally:
            go_on.set()
    assert [upload.result().status_code for upload in waiting] == [202] * 4


def test_retention_gives_way_to_an_upload(api, monkeypatch):
    job_id = api.upload()
    long_ago = utc_now() - timedelta(days=365)
    with api.database.write() as session:
        usual = session.get_one(Job, job_id).model_dump(exclude={"id"})
        session.add_all(Job(**usual) for _ in range(300))
        session.exec(update(Job).values(status="done", created_at=long_ago, finished_at=long_ago))
    delete, order = removal.delete, []

    def write():
        with api.database.write():
            order.append("upload")

    writer = threading.Thread(target=write)

    def delete_and_note(session, job):
        if not order:
            writer.start()
        order.append("removal")
        delete(session, job)

    monkeypatch.setattr(removal, "delete", delete_and_note)
    sweeps.apply_retention(api.database, api.settings)
    writer.join()
    assert (order.count("removal"), order[-1]) == (301, "removal")
