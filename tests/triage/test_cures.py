"""What the service keeps of a cure: the patch for its job, the kind of change for its bug, and each further fault."""

from tests.service.harness import crash_report
from torchrepro_server.store import sweeps

EDIT = {"change": "secret = opaque_copy(secret)", "verified": True, "kinds": ["opaque copy"]}
CHANGE = {"start": {"file": "train.py", "line": 4}, "removed": ["y = secret"], "added": ["y = <b>secret</b>"]}
CURE = {
    "verified": True,
    "description": "It copies `secret`.",
    "changes": [CHANGE],
    "graphs": {"compiled": 1, "cured": 2},
}
CAUSE = {"package": "torch", "file": "_inductor/lowering.py", "line": 12, "function": "avg_pool"}
PATCH = b"--- a/train.py\n+++ b/train.py\n@@ -4 +4 @@\n-y = secret\r\n+y = gr\xf6\xdfer\r\n"


def test_the_patch_is_its_jobs_alone_and_the_bug_keeps_only_the_cause_and_the_kind(team):
    job = team.hit(explained=True, cure=CURE, cause=CAUSE, workarounds=[EDIT], files={"fix.patch": PATCH})
    assert team.client.get(f"/api/v1/jobs/{job['id']}/fix.patch").content == PATCH
    page = team.client.get(f"/jobs/{job['id']}").text
    assert page.index('id="cure"') < page.index('id="repro"')
    assert "<b>secret" not in page
    assert team.bug(job["bug_id"])["report"]["cause"]["function"] == "avg_pool"
    assert "secret" not in str(team.bug(job["bug_id"])) + team.client.get(f"/bugs/{job['bug_id']}").text
    known = team.harness.publish(team.harness.claim(team.harness.upload()))
    assert (known.is_explained, known.kinds) == (True, ["opaque copy"])


def test_a_job_of_a_known_bug_shows_its_own_cure_beside_the_earlier_ablation(team):
    ablation = [{"setting": "backend", "value": "inductor", "result": "fails"}]
    team.hit(
        explained=True,
        ablation=ablation,
        workarounds=[{"change": "torch.compile(..., dynamic=True)", "verified": True}],
    )
    page = team.client.get(f"/jobs/{team.hit(cure=CURE, workarounds=[EDIT])['id']}").text
    assert ("It copies" in page, 'id="ablation"' in page, "dynamic=True)" in page) == (True, True, False)


def _with_a_further_fault(harness):
    faults = [{"verdict": "crash", "summary": "It fails.", "fingerprint": name, "is_cured": True} for name in "ab"]
    report, attempt = crash_report(fingerprint="a", faults=faults), harness.claim(harness.upload())
    names = ["repro.py", "issue.md", "report.json", "repro-2.py", "issue-2.md", "report-2.json"]
    for _ in range(2):
        attempt.publish(
            report, harness.store({name: f"# {name}" for name in names}), {2: crash_report(fingerprint="b")}
        )
    attempt.finish({})
    return attempt.job.id


def test_a_further_fault_gets_its_own_bug_once_and_its_job_goes_with_the_upload(each_team):
    client, job_id = each_team.client, _with_a_further_fault(each_team.harness)
    [part] = [job for job in client.get("/api/v1/jobs").json()["items"] if job["part_of"] == job_id]
    assert sorted((bug["fingerprint"], bug["count"]) for bug in map(each_team.bug, each_team.queue())) == [
        ("a", 1),
        ("b", 1),
    ]
    assert f'href="/bugs/{part["bug_id"]}"' in client.get(f"/jobs/{job_id}").text
    assert f'href="/jobs/{job_id}"' in client.get(f"/jobs/{part['id']}").text
    client.delete(f"/api/v1/jobs/{job_id}").raise_for_status()
    assert client.get("/api/v1/jobs").json()["items"] == []
    assert each_team.file(part["bug_id"], "repro.py") == "# repro-2.py"


def test_retention_takes_a_further_faults_job_with_the_one_that_found_it(team):
    _with_a_further_fault(team.harness)
    sweeps.apply_retention(team.harness.database, team.harness.settings.model_copy(update={"retention_days": -1}))
    assert (team.client.get("/api/v1/jobs").json()["items"], len(team.queue())) == ([], 2)
