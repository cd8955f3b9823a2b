from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

from tests.service.harness import crash_report
from torchrepro_server.store import blobs, sweeps

ABLATION = [{"setting": "backend", "value": "inductor", "result": "fails", "error": ""}]


def repro(lines, verified=True):
    return {"verified": verified, "route": "graph", "lines": lines, "ops": 1}


def test_jobs_with_one_fingerprint_join_one_bug_and_others_do_not(team):
    first, second, other = team.hit("a"), team.hit("a"), team.hit("b")
    assert first["bug_id"] == second["bug_id"] != other["bug_id"]
    bug = team.bug(first["bug_id"])
    assert (bug["state"], bug["count"], bug["verdict"], bug["stage"]) == ("new", 2, "crash", "inductor")
    assert bug["first_seen"] < bug["last_seen"]


def test_a_job_with_no_fingerprint_makes_no_bug(team):
    assert team.hit(None, verdict="healthy", repro=None)["bug_id"] is None
    assert team.queue() == []


def test_jobs_that_end_at_the_same_moment_join_one_bug(each_team):
    harness, count = each_team.harness, 12
    attempts = [harness.claim(harness.upload()) for _ in range(count)]
    files = harness.store({"repro.py": "fails()\n"})
    start = Barrier(count)

    def end(index):
        start.wait(60)
        attempts[index].publish(crash_report(fingerprint="ab"[index % 2], repro=repro(50 - index)), files)
        attempts[index].publish(crash_report(fingerprint="ab"[index % 2], repro=repro(50 - index)), files)
        attempts[index].finish({})

    with ThreadPoolExecutor(count) as pool:
        list(pool.map(end, range(count)))
    bugs = {bug["fingerprint"]: bug for bug in map(each_team.bug, each_team.queue())}
    assert {name: bug["count"] for name, bug in bugs.items()} == {"a": 6, "b": 6}
    assert [bugs[name]["report"]["repro"]["lines"] for name in "ab"] == [40, 39]
    assert [[event["action"] for event in bug["history"]] for bug in bugs.values()] == [["opened"], ["opened"]]
    assert [harness.job(attempt.job.id)["bug_id"] for attempt in attempts] == [bugs["a"]["id"], bugs["b"]["id"]] * 6


def test_a_bug_keeps_the_shortest_verified_repro(team):
    for text, facts in [("long", repro(30)), ("short", repro(9)), ("unproven", repro(2, False)), ("later", repro(9))]:
        bug_id = team.hit(repro=facts, files={"repro.py": text})["bug_id"]
    assert team.client.get(f"/api/v1/bugs/{bug_id}/repro.py").text == "short"


def test_a_fault_with_no_repro_is_a_bug_until_a_repro_comes(team):
    bug_id = team.hit(repro=None)["bug_id"]
    assert team.client.get(f"/api/v1/bugs/{bug_id}/repro.py").status_code == 404
    assert "no repro" in team.post(bug_id, "recheck").json()["cause"]
    team.hit()
    assert team.bug(bug_id)["has_repro"]


def test_a_known_bug_is_explained_once_and_keeps_its_explanation(team):
    harness = team.harness
    first = harness.claim(harness.upload())
    assert harness.publish(first, crash_report()).is_explained is False
    assert (
        harness.publish(first, crash_report(explained=True, ablation=ABLATION), {"issue.md": "full"}).is_explained
        is False
    )

    second = harness.claim(harness.upload())
    assert harness.publish(second, crash_report(repro=repro(2)), {"issue.md": "bare"}).is_explained is True
    [bug_id] = team.queue()
    bug = team.bug(bug_id)
    assert (bug["count"], bug["best_job_id"], bug["report"]["ablation"]) == (2, second.job.id, ABLATION)
    assert team.client.get(f"/api/v1/bugs/{bug_id}/issue.md").text == "full"


def test_retention_takes_the_job_and_its_source_but_leaves_the_repro_and_the_count(each_team):
    harness = each_team.harness
    excerpts = [{"start": {"file": "train.py", "line": 1}, "text": "secret", "guilty": [1]}]
    job = each_team.hit(files={"repro.py": "kept\r\n"}, excerpts=excerpts)
    sweeps.apply_retention(harness.database, harness.settings.model_copy(update={"retention_days": 1e-12}))
    assert blobs.collect_garbage(harness.database, grace=timedelta(0)) == 2  # the upload and report.json

    assert harness.client.get(f"/api/v1/jobs/{job['id']}").status_code == 404
    bug = each_team.bug(job["bug_id"])
    assert (bug["count"], bug["best_job_id"], bug["report"]["excerpts"]) == (1, None, [])
    assert harness.client.get(f"/api/v1/bugs/{bug['id']}/repro.py").content == b"kept\r\n"


def test_a_bug_can_be_deleted_with_its_repro_once_its_jobs_are(each_team):
    job = each_team.hit()
    url = f"/api/v1/bugs/{job['bug_id']}"
    assert job["id"] in each_team.client.delete(url).json()["cause"]
    each_team.client.delete(f"/api/v1/jobs/{job['id']}")
    assert each_team.client.delete(url).status_code == 204
    assert blobs.collect_garbage(each_team.harness.database, grace=timedelta(0)) == 4
    assert each_team.hit()["bug_id"] > job["bug_id"]
