import pytest

from tests.triage.reports import HOSTILE


def test_regressed_and_new_bugs_come_first_and_every_order_pages_without_gaps(each_team):
    team = each_team
    ids = {}
    for state in ("regressed", "new", "invalid", "triaged", "fixed", "reported"):
        ids[state] = team.hit(state)["bug_id"]
        team.patch(ids[state], state=state)
    ids["newer"] = team.hit("newer")["bug_id"]
    team.hit("invalid")
    assert team.queue() == [ids[s] for s in ("regressed", "newer", "new", "triaged", "reported", "fixed", "invalid")]
    assert team.queue(sort="count")[0] == ids["invalid"]
    assert team.queue(sort="recent")[:3] == [ids["invalid"], ids["newer"], ids["reported"]]

    for sort in ("priority", "count", "recent"):
        seen, cursor = [], {}
        while cursor is not None:
            page = team.client.get("/api/v1/bugs", params={"sort": sort, "limit": 2, **cursor}).json()
            seen += [bug["id"] for bug in page["items"]]
            cursor = {"cursor": page["next"]} if page["next"] else None
        assert seen == team.queue(sort=sort)


def test_search_and_filters(each_team):
    team = each_team
    crash = team.hit("a", name="ranker.py")["bug_id"]
    slow = team.hit("b", verdict="slow", stage="dynamo", summary="It takes 100% longer.")["bug_id"]
    team.patch(crash, assignee="ada", state="triaged", notes="Seen on the nightly run")
    assert team.queue(state="triaged") == team.queue(assignee="ada") == team.queue(stage="inductor") == [crash]
    assert team.queue(verdict="slow") == team.queue(assignee="-") == [slow]
    assert team.queue(q="NIGHTLY ranker") == team.queue(q=f"#{crash}") == [crash]
    assert team.queue(q="%") == [slow]
    assert team.queue(q="nightly longer") == team.queue(q=HOSTILE + "\0") == team.queue(assignee="\0") == []


def test_a_change_touches_only_what_was_sent_and_is_recorded(each_team):
    team = each_team
    bug_id = team.hit()["bug_id"]
    team.patch(bug_id, assignee=" ada ", notes=HOSTILE, upstream_url="https://example.org/issues/1")
    team.patch(bug_id, state="reported", assignee="ada")
    bug = team.patch(bug_id, upstream_url="").json()
    assert (bug["state"], bug["assignee"], bug["notes"], bug["upstream_url"]) == ("reported", "ada", HOSTILE, None)
    assert [(event["actor"], event["text"]) for event in bug["history"][:3]] == [
        ("first", "cleared the upstream link"),
        ("first", "changed the state from new to reported"),
        ("first", "edited the notes"),
    ]


@pytest.mark.parametrize(
    "change",
    [
        {"state": "done"},
        {"state": None},
        {"title": " "},
        {"count": 7},
        {"upstream_url": "javascript:alert(1)"},
        {"fixed_in": "soon"},
        {"notes": "x" * 20_001},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_bad_change_names_its_field_and_changes_nothing(team, change):
    bug_id = team.hit()["bug_id"]
    before = team.bug(bug_id)
    response = team.patch(bug_id, assignee="ada", **change)
    assert response.status_code == 422
    assert response.json()["cause"].startswith(next(iter(change)))
    assert team.bug(bug_id) == before


def test_unknown_bugs_and_cursors_are_refused(each_team):
    for number in (7, 0, 10**30):
        assert each_team.client.get(f"/api/v1/bugs/{number}").status_code == 404
        assert each_team.post(number, "merge", into=1).status_code == 404
    assert "cursor" in each_team.client.get("/api/v1/bugs?cursor=x").json()["cause"]
