import io
import zipfile

import pytest

from tests.service.harness import REPRO, crash_report
from tests.triage.team import Team
from torchrepro_minify.contract.report import Report
from torchrepro_server.catching_up import catch_up
from torchrepro_server.store.attempts import LeaseLostError

STEADY = crash_report().repro.model_dump()


def results(bug):
    return [(row["runtime"], row["torch"], row["result"]) for row in bug["runtimes"]]


def test_a_recheck_records_where_a_bug_fails_and_where_it_is_fixed(each_team):
    team = each_team
    mended, lasting = team.hit("a")["bug_id"], team.hit("b")["bug_id"]
    bug = team.recheck(mended, "next", "2.14.1+cu130", "passes")
    assert results(bug) == [("default", "2.13.0+cpu", "fails"), ("next", "2.14.1+cu130", "passes")]
    assert (bug["fixed_in"], bug["state"], bug["count"]) == ("2.14.1", "new", 1)
    assert bug["history"][0]["text"] == "rechecked it on next (torch 2.14.1+cu130): it passes"
    assert team.recheck(lasting, "next", "2.14.1+cu130", "fails")["fixed_in"] is None


def test_what_a_job_found_on_other_runtimes_is_recorded_too(team):
    job = team.hit(runtimes=[{"runtime": "next", "torch": "2.14.1", "result": "passes"}])
    assert team.bug(job["bug_id"])["fixed_in"] == "2.14.1"


@pytest.mark.parametrize(("torch", "result"), [("2.9.0", "passes"), ("2.14.1", "differs"), ("2.14.1", "unknown")])
def test_only_a_pass_on_a_newer_torch_is_a_fix(team, torch, result):
    assert team.recheck(team.hit()["bug_id"], "other", torch, result)["fixed_in"] is None


def test_a_recheck_that_could_not_run_keeps_the_earlier_result(team):
    bug = team.recheck(team.hit()["bug_id"], "default", "2.13.0+cpu", "unknown")
    assert results(bug) == [("default", "2.13.0+cpu", "fails")]


@pytest.mark.parametrize(
    ("torch", "state"),
    [
        ("2.9.0", "fixed"),
        ("2.13.0+cpu", "fixed"),
        ("2.14.1.dev20261001", "fixed"),
        ("2.14.1+cpu", "regressed"),
        ("2.15.0a0+git1234", "regressed"),
    ],
)
def test_a_fixed_bug_regresses_only_on_a_torch_as_new_as_its_fix(team, torch, state):
    bug_id = team.hit()["bug_id"]
    team.recheck(bug_id, "next", "2.14.1+cu130", "passes")
    team.patch(bug_id, state="fixed")
    team.hit(torch=torch)
    bug = team.bug(bug_id)
    assert (bug["state"], bug["fixed_in"]) == (state, "2.14.1" if state == "fixed" else None)


def test_with_no_known_fix_the_newest_failing_torch_is_the_line(team):
    bug_id = team.hit()["bug_id"]
    team.patch(bug_id, state="fixed")
    assert team.recheck(bug_id, "old", "2.12.0", "fails")["state"] == "fixed"
    assert team.recheck(bug_id, "default", "2.13.0+cpu", "fails")["state"] == "regressed"


def test_a_person_may_name_the_version_that_has_the_fix(team):
    bug_id = team.hit()["bug_id"]
    team.patch(bug_id, state="fixed", fixed_in="2.16")
    assert team.recheck(bug_id, "next", "2.15.0", "fails")["state"] == "fixed"
    assert team.recheck(bug_id, "next", "2.16.0", "fails")["state"] == "regressed"


def test_a_job_that_only_finishes_explaining_is_no_regression(team):
    harness = team.harness
    attempt = harness.claim(harness.upload())
    harness.publish(attempt)
    [bug_id] = team.queue()
    team.patch(bug_id, state="fixed")
    harness.publish(attempt, crash_report(explained=True))
    assert team.bug(bug_id)["state"] == "fixed"


def test_a_regressed_bug_is_explained_afresh_and_an_invalid_one_stays_invalid(team):
    harness = team.harness
    fixed, invalid = team.hit("f00d", explained=True)["bug_id"], team.hit("b")["bug_id"]
    team.patch(fixed, state="fixed")
    team.patch(invalid, state="invalid")
    assert harness.publish(harness.claim(harness.upload())).is_explained is False
    team.hit("b")
    assert [team.bug(n)["state"] for n in (fixed, invalid)] == ["regressed", "invalid"]


def test_a_merged_fingerprint_regresses_the_bug_that_stands_for_it(team):
    kept, copy = (team.hit(name)["bug_id"] for name in "ab")
    team.post(copy, "merge", into=kept)
    team.patch(kept, state="fixed")
    team.hit("b")
    assert team.bug(kept)["state"] == "regressed"


def test_a_recheck_goes_to_every_live_runtime_of_the_bugs_device_with_the_repro(team):
    bug_id = team.hit()["bug_id"]
    assert team.post(bug_id, "recheck").status_code == 409
    for name, device in [("default", "cpu"), ("next", "cpu"), ("gpu", "cuda")]:
        team.harness.announce(name, device)
    assert "next on cpu" in team.post(bug_id, "recheck", runtime="nightly").json()["mend"]

    jobs = team.post(bug_id, "recheck").json()["items"]
    assert [(job["task"], job["runtime"]) for job in jobs] == [("recheck", "default"), ("recheck", "next")]
    packed = zipfile.ZipFile(io.BytesIO(team.client.get(f"/api/v1/jobs/{jobs[0]['id']}/upload").content))
    assert packed.read("repro.py").decode() == REPRO
    assert Report.model_validate_json(packed.read("report.json")) == crash_report()


def test_a_flaky_bug_is_fixed_only_by_more_passes_than_luck_would_give(each_team):
    team = each_team
    bug_id = team.hit(repro={**STEADY, "runs": 5, "failures": 3})["bug_id"]
    assert team.bug(bug_id)["passes_needed"] == 5
    fixes = [team.recheck(bug_id, "next", "2.14.1", "passes")["fixed_in"] for _ in range(5)]
    assert fixes == [None, None, None, None, "2.14.1"]


def test_a_bug_that_passes_where_it_has_failed_turns_out_flaky(team):
    bug_id = team.hit()["bug_id"]
    assert team.recheck(bug_id, "next", "2.14.1", "passes")["fixed_in"] == "2.14.1"
    bug = team.recheck(bug_id, "default", "2.13.0+cpu", "passes")
    assert (bug["fixed_in"], bug["passes_needed"] > 1) == (None, True)
    assert (bug["runtimes"][0]["failures"], bug["runtimes"][0]["passes"]) == (1, 1)


def test_no_number_of_passes_outweighs_a_failure_on_the_same_torch(team):
    bug_id = team.hit()["bug_id"]
    team.recheck(bug_id, "next", "2.14.1", "fails")
    assert [team.recheck(bug_id, "next", "2.14.1", "passes")["fixed_in"] for _ in range(3)] == [None] * 3


def test_no_recheck_changes_a_fix_that_a_person_typed_until_it_is_cleared(team):
    bug_id = team.hit()["bug_id"]
    team.patch(bug_id, fixed_in="2.15")
    assert team.recheck(bug_id, "next", "2.14.1", "passes")["fixed_in"] == "2.15"
    bug = team.recheck(bug_id, "nightly", "2.16.0", "fails")
    assert (bug["fixed_in"], bug["fixed_in_by"]) == ("2.15", "first")
    team.patch(bug_id, fixed_in=None)
    bug = team.recheck(bug_id, "newest", "2.17.0", "passes")
    assert (bug["fixed_in"], bug["fixed_in_by"]) == ("2.17.0", None)


def test_the_runs_of_a_recheck_are_queued_all_or_none(make_harness):
    team = Team(make_harness(max_queued=3))
    bug_id = team.hit()["bug_id"]
    team.harness.announce()
    assert team.post(bug_id, "recheck", runs=4).status_code == 429
    assert team.client.get("/api/v1/jobs?task=recheck").json()["items"] == []
    assert len(team.post(bug_id, "recheck", runs=3).json()["items"]) == 3


def test_a_fixed_bug_that_fails_says_once_why_it_stays_fixed_and_a_regressed_one_shows_no_fix(team):
    bug_id = team.hit()["bug_id"]

    def pages():
        return [team.client.get(path).text for path in (f"/bugs/{bug_id}", "/bugs")]

    team.patch(bug_id, state="fixed", fixed_in="2.15")
    for _ in range(2):
        team.hit(torch="2.14.1")
    bug = team.bug(bug_id)
    assert "torch 2.14.1, and it stayed fixed because that is older than 2.15" in bug["stays_fixed"]
    assert [event["action"] for event in bug["history"]].count("excused") == 1
    assert f'id="stays-fixed">{bug["stays_fixed"]}<' in pages()[0]
    assert ["fixed in torch 2.15" in page for page in pages()] == [True, True]

    team.hit(torch="2.15.0")
    assert (team.bug(bug_id)["state"], team.bug(bug_id)["stays_fixed"]) == ("regressed", None)
    assert ["fixed in torch" in page for page in pages()] == [False, False]


def test_a_bug_with_only_rechecks_left_is_deleted_with_them(each_team):
    team, harness = each_team, each_team.harness
    job = team.hit()
    team.recheck(job["bug_id"], "old", "2.12.0", "fails")
    harness.announce("next", torch="2.14.1")
    running = harness.claim(catch_up(harness.database, harness.settings).id)
    team.client.delete(f"/api/v1/jobs/{job['id']}")
    assert team.client.delete(f"/api/v1/bugs/{job['bug_id']}").status_code == 204
    assert team.client.get("/api/v1/jobs").json()["items"] == team.queue() == []
    with pytest.raises(LeaseLostError):
        running.heartbeat()
