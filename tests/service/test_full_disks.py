"""`torchrepro serve` with a small file system of its own, which the test fills."""

import logging
import os
import shutil
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from sqlalchemy import text

from tests.intake.inputs import zipped
from tests.service.deployment import stand_in
from tests.service.harness import SCRIPT
from tests.service.servers import eventually
from torchrepro_server.logs import QUIET_SECONDS, Repeats
from torchrepro_server.settings import MIB


def serve_with_small(service, folder, size):
    """Returns the part, and where the test sees the folder."""
    folder.mkdir()
    mounts = ["--dev-bind", "/", "/", "--size", str(size), "--tmpfs", str(folder)]
    part = service.serve(wrapper=["bwrap", "--die-with-parent", *mounts])
    [inner] = psutil.Process(part.process.pid).children()
    return part, Path(f"/proc/{inner.pid}/root{folder}")


def fill(folder):
    with suppress(OSError), (folder / "filler").open("wb", buffering=0) as file:
        while file.write(bytes(MIB)):
            pass


def project(weights):
    return zipped({"train.py": stand_in(), "weights.bin": weights})


def refusal(response):
    assert response.status_code == 503, response.text
    return response.json()["cause"]


def test_a_full_temporary_disk_is_named(make_deployment, tmp_path):
    service = make_deployment(prebuild=False, sandbox="off")
    service.env["TMPDIR"] = str(tmp_path / "temp")
    part, temp = serve_with_small(service, tmp_path / "temp", 8 * MIB)
    named, large = "The service's temporary disk is full.", project(os.urandom(9 * MIB))
    post = service.client.post

    assert refusal(post("/api/v1/jobs", files={"script": ("project.zip", large)})) == named
    assert refusal(post("/api/v1/jobs", content=large)) == named
    assert refusal(post("/api/v1/jobs", content=project(bytes(9 * MIB)))) == named, "full only once it is unpacked"
    eventually(lambda: shutil.disk_usage(temp).used == 0)
    assert (service.health()["status"], list(temp.iterdir())) == ("ok", [])

    fill(temp)
    assert refusal(service.client.get("/healthz")) == named
    assert refusal(post("/api/v1/jobs", files={"script": ("train.py", SCRIPT)})) == named
    assert (part.log.count(named), "Traceback" in part.log) == (1, False)
    (temp / "filler").unlink()
    done = service.finish()
    assert (done["status"], service.health()["status"]) == ("done", "ok")

    eventually(lambda: shutil.disk_usage(temp).used == 0)
    fill(temp)
    again = service.client.post(f"/api/v1/jobs/{done['id']}/retry").json()
    assert service.wait(again["id"])["error"]["cause"] == "The worker's temporary disk is full."


def test_a_full_data_disk_is_named_and_loses_nothing(make_deployment, tmp_path):
    service = make_deployment(prebuild=False, sandbox="off", lease=4)
    part, data = serve_with_small(service, tmp_path / "data", 24 * MIB)
    named, done = "The database's disk is full.", service.finish()
    running = service.submit("linger()")
    eventually(lambda: service.job(running)["status"] == "running")
    queued = service.submit()

    fill(data)
    eventually(lambda: service.health().get("cause") == named)
    assert refusal(service.client.post("/api/v1/jobs", content=project(os.urandom(5 * MIB)))) == named
    eventually(lambda: "lease sweep failed" in part.log and "no job can start" in part.log)
    assert service.job(done["id"]) == done
    for untrue in ("does not answer", "lost its worker", "restarts", "broker lost", "Traceback"):
        assert untrue not in part.log
    assert part.log.count(named) == 1

    (data / "filler").unlink()
    eventually(lambda: service.health().get("status") == "ok")
    eventually(lambda: service.job(running)["attempt"] == 2)
    service.client.post(f"/api/v1/jobs/{running}/finish")
    assert [service.wait(job_id)["status"] for job_id in (running, queued)] == ["done", "done"]


def test_postgresqls_word_for_a_full_disk_is_understood(make_harness, postgres):
    api = make_harness(database_url=postgres.new_database())
    with api.database.write() as session:
        body = "BEGIN RAISE disk_full; END"
        session.exec(text(f"CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS '{body}'"))
        session.exec(text("CREATE TRIGGER no_room BEFORE INSERT ON chunk EXECUTE FUNCTION refuse()"))
    assert refusal(api.client.post("/api/v1/jobs", content=SCRIPT)) == "The database's disk is full."
    assert refusal(api.client.get("/healthz")) == "The database's disk is full."
    with api.database.write() as session:
        session.exec(text("DROP TRIGGER no_room ON chunk"))
    eventually(lambda: api.client.get("/healthz").is_success)


@pytest.mark.parametrize(("level", "passed"), [(logging.WARNING, [1, 0, 1, 1]), (logging.ERROR, [1, 1, 1, 1])])
def test_a_warning_is_repeated_once_a_minute(level, passed):
    said = [("full", 0), ("full", 1), ("down", 2), ("full", QUIET_SECONDS)]
    records = [logging.makeLogRecord({"msg": message, "created": at, "levelno": level}) for message, at in said]
    assert list(map(Repeats().filter, records)) == passed
