import io
import json
import random
import zipfile

from tests.service.harness import REPRO, SCRIPT
from torchrepro_minify.contract.events import Event
from torchrepro_server.bundle import stream_bundle
from torchrepro_server.store.tables import Job


def test_the_bundle_has_the_artifacts_the_upload_the_events_the_last_candidate_and_a_warning(api):
    job_id = api.upload(name="my <train>.py")
    attempt = api.claim(job_id)
    attempt.heartbeat([Event(kind="log", step="observe", seconds=1, text="hello")], best="candidate()\n")
    api.publish(attempt, files={"empty.log": b""})
    response = api.client.get(f"/api/v1/jobs/{job_id}/bundle.zip")
    assert response.headers["content-type"] == "application/zip"
    assert response.headers["content-disposition"].startswith("attachment")

    archive = zipfile.ZipFile(io.BytesIO(response.content))
    upload = "job/upload/my _train_.py"
    artifacts = {"repro.py", "issue.md", "report.json", "empty.log"}
    assert set(archive.namelist()) == {*artifacts, upload, "job/events.jsonl", "job/best.py", "PRIVATE.txt"}
    assert archive.read("job/best.py") == b"candidate()\n"
    assert b"holds the whole upload" in archive.read("PRIVATE.txt")
    assert (archive.read("repro.py").decode(), archive.read(upload).decode()) == (REPRO, SCRIPT)
    assert json.loads(archive.read("job/events.jsonl"))["text"] == "hello"


def test_a_large_artifact_passes_through_in_small_pieces(api):
    data = random.Random(0).randbytes(6 * 2**20)
    job_id = api.complete(api.upload(), files={"trace.log": data})["id"]
    with api.database.read() as session:
        job = session.get(Job, job_id)
    pieces = list(stream_bundle(api.database, job))
    assert max(map(len, pieces)) < 1.1 * 2**20
    assert zipfile.ZipFile(io.BytesIO(b"".join(pieces))).read("trace.log") == data
