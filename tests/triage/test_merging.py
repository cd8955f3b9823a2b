from concurrent.futures import ThreadPoolExecutor

from tests.service.harness import crash_report


def jobs_of(team, bug_id):
    return {job["id"] for job in team.client.get(f"/api/v1/jobs?bug_id={bug_id}").json()["items"]}


def test_a_merged_bug_gives_its_jobs_away_and_unmerge_brings_back_later_ones_too(each_team):
    team = each_team
    kept, copy = team.hit("a"), team.hit("b")
    team.patch(copy["bug_id"], state="triaged", notes="mine")
    merged = team.post(copy["bug_id"], "merge", into=kept["bug_id"]).json()
    assert (merged["id"], merged["count"], merged["merged"][0]["id"]) == (kept["bug_id"], 2, copy["bug_id"])
    assert team.queue() == [kept["bug_id"]]

    later = team.hit("b")
    assert jobs_of(team, kept["bug_id"]) == {kept["id"], copy["id"], later["id"]}
    assert team.bug(kept["bug_id"])["count"] == 3

    back = team.post(copy["bug_id"], "unmerge").json()
    assert (back["count"], back["state"], back["notes"], back["merged_into"]) == (2, "triaged", "mine", None)
    assert jobs_of(team, copy["bug_id"]) == {copy["id"], later["id"]}
    alone = team.bug(kept["bug_id"])
    assert (alone["count"], alone["last_seen"]) == (1, alone["first_seen"])


def test_merges_nest_and_come_apart_in_any_order(team):
    a, b, c = (team.hit(name)["bug_id"] for name in "abc")
    team.post(a, "merge", into=b)
    team.post(b, "merge", into=c)
    assert team.hit("a")["bug_id"] == c
    team.post(b, "unmerge")
    assert [(team.bug(n)["count"], len(jobs_of(team, n))) for n in (b, c)] == [(3, 3), (1, 1)]


def test_cycles_and_work_on_a_merged_bug_are_refused(team):
    a, b = (team.hit(name)["bug_id"] for name in "ab")
    assert team.post(a, "merge", into=a).status_code == 409
    assert team.post(a, "merge", into=99).status_code == 404
    assert team.post(a, "unmerge").status_code == 409
    team.post(a, "merge", into=b)
    assert team.post(b, "merge", into=a).status_code == 409
    assert team.patch(a, state="fixed").json()["cause"] == f"Bug {a} is merged into bug {b}."


def test_opposite_merges_at_one_moment_make_no_cycle(each_team):
    a, b = (each_team.hit(name)["bug_id"] for name in "ab")
    with ThreadPoolExecutor(2) as pool:
        answers = pool.map(lambda pair: each_team.post(pair[0], "merge", into=pair[1]).status_code, [(a, b), (b, a)])
    assert sorted(answers) == [200, 409]
    assert [each_team.bug(bug_id)["count"] for bug_id in each_team.queue()] == [2]


def test_merging_while_jobs_publish_loses_none(each_team):
    team, harness = each_team, each_team.harness
    a, b = (team.hit(name)["bug_id"] for name in "ab")
    attempts = [harness.claim(harness.upload()) for _ in range(8)]

    def work(attempt):
        for _ in range(3):
            attempt.publish(crash_report(fingerprint="a"), {})

    with ThreadPoolExecutor(4) as pool:
        working = pool.map(work, attempts)
        for _ in range(4):
            assert team.post(a, "merge", into=b).status_code == 200
            assert team.post(a, "unmerge").status_code == 200
        list(working)
    assert [(team.bug(n)["count"], len(jobs_of(team, n))) for n in (a, b)] == [(9, 9), (1, 1)]
