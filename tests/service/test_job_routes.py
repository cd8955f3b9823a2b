import hashlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.service.harness import REPRO, SCRIPT, crash_report
from tests.service.servers import eventually
from torchrepro_minify.contract.events import Event


def sse(text):
    """Each message as a dict of its fields."""
    return [dict(line.split(": ", 1) for line in block.splitlines()) for block in text.strip().split("\n\n")]


def in_background(call, *arguments, **keywords):
    pool = ThreadPoolExecutor(1)
    future = pool.submit(call, *arguments, **keywords)
    pool.shutdown(wait=False)
    return future


def minify(api):
    """Returns the pending answer and the job's id."""
    api.announce()
    answer = in_background(api.client.post, "/api/v1/minify", files={"script": ("train.py", SCRIPT)})
    return answer, eventually(lambda: api.client.get("/api/v1/jobs").json()["items"])[0]["id"]


def test_a_job_from_upload_to_repro(each_api):
    job_id = each_api.upload(title="It crashes")
    assert each_api.job(job_id)["queue_position"] == 1
    job = each_api.complete(job_id)

    assert (job["status"], job["title"], job["submitter"]) == ("done", "It crashes", "first")
    assert job["report"]["verdict"] == "crash"
    base = f"/api/v1/jobs/{job_id}"
    assert each_api.client.get(f"{base}/repro.py").text == REPRO
    assert each_api.client.get(f"{base}/upload").text == SCRIPT
    listed = {item["name"]: item for item in each_api.client.get(f"{base}/artifacts").json()["items"]}
    assert listed.keys() == {"issue.md", "report.json", "repro.py"}
    assert listed["repro.py"]["sha256"] == hashlib.sha256(REPRO.encode()).hexdigest()


def test_pages_hold_every_job_once_even_while_more_arrive(each_api):
    made = [each_api.upload() for _ in range(5)]
    seen, query = [], {"limit": 2}
    while True:
        page = each_api.client.get("/api/v1/jobs", params=query).json()
        seen += [job["id"] for job in page["items"]]
        if page["next"] is None:
            break
        query["cursor"] = page["next"]
        each_api.upload()
    assert seen == made[::-1]


def test_lists_are_filtered_and_a_search_is_only_text(each_api):
    done, queued = each_api.upload(title="100% wrong"), each_api.upload(title="1000 wrong")
    each_api.complete(done)

    def found(**query):
        return [job["id"] for job in each_api.client.get("/api/v1/jobs", params=query).json()["items"]]

    assert found(status="queued") == found(has_repro=False) == [queued]
    assert found(verdict="crash") == found(q="0% WRONG") == [done]
    assert found(q="\0'; --") == []


@pytest.mark.parametrize(
    "path", ["?cursor=x", "?limit=0", "?status=lost", "/nope", "/%00/artifacts/%00", "/a?wait=nan"]
)
def test_a_bad_request_names_its_cause_and_mend(api, path):
    response = api.client.get(f"/api/v1/jobs{path}")
    assert response.status_code in (404, 422)
    assert response.json().keys() - {"fields"} == {"cause", "mend"}


def test_waiting_ends_with_the_job_or_with_the_time(api):
    job_id = api.upload()
    assert api.client.get(f"/api/v1/jobs/{job_id}?wait=0.1").json()["status"] == "queued"
    answer = in_background(api.client.get, f"/api/v1/jobs/{job_id}?wait=100")
    eventually(lambda: len(api.service.watcher))
    api.complete(job_id)
    assert answer.result().json()["status"] == "done"


def test_waiting_clients_hold_no_thread_and_no_connection(each_api):
    job_id = each_api.upload()
    with ThreadPoolExecutor(60) as pool:
        answers = [pool.submit(each_api.client.get, f"/api/v1/jobs/{job_id}?wait=100") for _ in range(60)]
        # That is more than the server has of either, so it could answer nothing else if they were held.
        eventually(lambda: len(each_api.service.watcher) == 60)
        eventually(lambda: each_api.database.engine.pool.checkedout() == 0)
        assert sum("AnyIO" in thread.name for thread in threading.enumerate()) <= 40
        each_api.client.post(f"/api/v1/jobs/{job_id}/cancel")
        assert {answer.result().json()["status"] for answer in answers} == {"cancelled"}


def test_minify_answers_as_soon_as_the_repro_is_published(api):
    answer, job_id = minify(api)
    api.publish(api.claim(job_id))
    response = answer.result()
    assert (response.status_code, response.text) == (200, REPRO)
    assert response.headers["Location"] == f"/api/v1/jobs/{job_id}"
    assert response.headers["Torchrepro-Verified"] == "true"


def test_minify_with_no_repro_answers_with_the_report(api):
    answer, job_id = minify(api)
    api.complete(job_id, crash_report(verdict="healthy", summary="All is well.", repro=None, fingerprint=None))
    response = answer.result()
    assert response.status_code == 422
    assert (response.json()["verdict"], response.json()["job_id"]) == ("healthy", job_id)
    assert "All is well." in api.client.get(f"/api/v1/jobs/{job_id}/repro.py").json()["cause"]


def test_minify_says_why_its_job_failed(api):
    answer, job_id = minify(api)
    api.claim(job_id).fail("The engine broke.", "Report it.", {})
    assert (answer.result().status_code, answer.result().json()["cause"]) == (424, "The engine broke.")


def test_events_replay_resume_and_end(each_api):
    job_id = each_api.upload()
    attempt = each_api.claim(job_id)
    line = "two\nlines\n\nevent: end\0"
    attempt.heartbeat([Event(kind="log", step="observe", seconds=1, text=line)])
    stream = in_background(each_api.client.get, f"/api/v1/jobs/{job_id}/events")
    eventually(lambda: len(each_api.service.watcher))
    attempt.heartbeat([Event(kind="best", step="reduce", seconds=2, ops=3, text="x = 1")], best="x = 1")
    each_api.publish(attempt)
    attempt.finish({})

    messages = sse(stream.result().text)
    events = [json.loads(message["data"]) for message in messages if "id" in message]
    assert [(event["kind"], event["text"]) for event in events] == [("log", line), ("best", "")]
    assert messages[-1]["event"] == "end"
    assert json.loads(messages[-1]["data"])["progress"]["ops"] == 3
    assert each_api.client.get(f"/api/v1/jobs/{job_id}/best.py").text == "x = 1"
    resumed = sse(each_api.client.get(f"/api/v1/jobs/{job_id}/events", headers={"Last-Event-ID": "1"}).text)
    assert [message.get("id") for message in resumed] == ["2", None]


def test_the_event_log_stops_at_its_limit_and_progress_goes_on(make_harness):
    api = make_harness(max_events=600)
    job_id = api.upload()
    attempt = api.claim(job_id)
    attempt.heartbeat([Event(kind="progress", step="reduce", seconds=1, probes=count) for count in range(700)])
    attempt.finish({})
    *events, _ = sse(api.client.get(f"/api/v1/jobs/{job_id}/events").text)
    assert len(events) == 600
    assert "limit of 600 events" in events[-1]["data"]
    assert api.job(job_id)["progress"]["probes"] == 699


def test_only_an_ended_job_is_retried_and_as_a_new_one(api):
    job_id = api.upload(args="--fast")
    assert api.client.post(f"/api/v1/jobs/{job_id}/retry").status_code == 409
    api.client.post(f"/api/v1/jobs/{job_id}/cancel")
    again = api.client.post(f"/api/v1/jobs/{job_id}/retry").json()
    assert (again["status"], again["retry_of"], again["options"]["args"]) == ("queued", job_id, "--fast")
    assert api.job(job_id)["status"] == "cancelled"


def test_a_done_job_cannot_be_cancelled(api):
    job_id = api.complete(api.upload())["id"]
    assert api.client.post(f"/api/v1/jobs/{job_id}/cancel").status_code == 409
    assert api.job(job_id)["status"] == "done"


def test_an_artifact_is_never_a_page(api):
    job_id = api.upload(name='a"; b=<c>é.py')
    api.complete(job_id, files={"page.html": "<script>alert(1)</script>"})
    response = api.client.get(f"/api/v1/jobs/{job_id}/artifacts/page.html")
    assert response.headers["Content-Type"] == "application/octet-stream"
    assert response.headers["X-Content-Type-Options"] == "nosniff"
    assert not set('"<>') & set(api.client.get(f"/api/v1/jobs/{job_id}/upload").headers["Content-Disposition"])


def test_metrics_count_jobs_queues_and_workers(each_api):
    each_api.announce()
    each_api.complete(each_api.upload())
    each_api.upload(reuse=False)
    lines = each_api.client.get("/metrics").text.splitlines()
    for line in ('jobs{status="done"}', 'verdicts{verdict="crash"}', 'queue_length{device="cpu"}'):
        assert f"torchrepro_{line} 1.0" in lines
    assert 'torchrepro_worker_slots{device="cpu"} 1.0' in lines
