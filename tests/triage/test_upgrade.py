"""Bugs that were stored at migrations 0003 and 0005."""

import json
import zlib
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa
from alembic import command

from tests.service.harness import crash_report
from tests.triage.team import Team
from torchrepro_server.settings import Settings
from torchrepro_server.store import schema, tokens
from torchrepro_server.store.database import Database

THEN = datetime(2026, 1, 1, tzinfo=UTC)
OLD_DRAFT = b"# An old title\n\n<!-- Drafted by torchrepro. Read it and run the repro before you file it. -->"
ERROR = {"type": "IndexError", "message": "size 3"}


def stored_bug(number, **fields):
    report = json.loads(crash_report(fingerprint=f"old{number}", error=ERROR).model_dump_json())
    del report["repro"]["error"], report["repro"]["accuracy"], report["repro"]["was_stopped_early"]
    report |= {"format": 1} | fields.pop("report", {})
    return {
        "fingerprint": f"old{number}",
        "title": "An old title",
        "state": "triaged",
        "notes": "Old notes",
        "count": 1,
        "first_seen": THEN,
        "last_seen": THEN,
        "verdict": "crash",
        "summary": report["summary"],
        "device": "cpu",
        "report": report,
        "explanation": {"explained": True},
        "issue_id": 1,
        "repro_id": 1,
        **fields,
    }


def stored_result(number, runtime, torch, result):
    facts = {"bug_id": number, "runtime": runtime, "torch": torch, "result": result}
    return {**facts, "detail": "", "job_id": "gone", "checked_at": THEN}


def store(database_url, revision, rows):
    database = Database(Settings(database_url=database_url))
    with database.engine.begin() as connection:
        command.upgrade(schema.alembic_config(connection), revision)
        for name, values in rows.items():
            connection.execute(sa.Table(name, sa.MetaData(), autoload_with=connection).insert(), values)
    database.close()


@pytest.fixture
def upgraded(make_harness, database_url):
    """A person typed the title and the fix of bug 1. Those of bug 2 came from its jobs."""
    edits = ["set the title to An old title", "set the version with the fix to 2.15"]
    rows = {
        "blob": [{"digest": "0" * 64, "size": len(OLD_DRAFT), "touched_at": THEN}],
        "chunk": [{"blob_id": 1, "position": 0, "data": zlib.compress(OLD_DRAFT)}],
        "bug": [stored_bug(1, fixed_in="2.15", assignee="Ada"), stored_bug(2, fixed_in="2.14.1", assignee="ada")],
        "bug_event": [{"bug_id": 1, "at": THEN, "actor": "Ada", "action": "changed", "text": text} for text in edits],
        "bug_result": [stored_result(2, "default", "2.13.0", "fails"), stored_result(2, "next", "2.14.1", "passes")],
    }
    store(database_url, "0003", rows)
    return Team(make_harness(database_url=database_url))


def test_what_people_typed_stays_theirs_and_the_rest_follows_new_jobs(upgraded):
    team = upgraded
    assert [team.bug(n)["fixed_in_by"] for n in (1, 2)] == ["Ada", None]
    assert team.queue(assignee="ADA") == [2, 1]
    assert team.client.get("/bugs/1").status_code == 200
    assert team.patch(1, notes="New notes", version=1).json()["history"][0]["previous"] == "Old notes"
    assert [team.recheck(n, "next", "2.14.1", "passes")["fixed_in"] for n in (1, 2)] == ["2.15", "2.14.1"]


def test_an_old_draft_is_replaced_by_that_of_the_next_job(upgraded):
    harness = upgraded.harness
    for number in (1, 2):
        attempt = harness.claim(harness.upload())
        found = crash_report(fingerprint=f"old{number}", error=ERROR)
        assert harness.publish(attempt, found).is_explained is False
        harness.publish(attempt, found.model_copy(update={"explained": True}), {"issue.md": "# Its own\n\nNew"})
    drafts = [upgraded.file(number, "issue.md") for number in (1, 2)]
    assert drafts == ["# An old title\n\nNew", "# [inductor] IndexError\n\nNew"]
    assert harness.publish(harness.claim(harness.upload()), crash_report(fingerprint="old1")).is_explained is True


def test_a_database_at_0005_opens_whole_and_its_bugs_follow_todays_rules(make_harness, database_url):
    """Bug 2 is merged into bug 1. Its pass gave that bug a fix, and its failure on 2.13 then regressed it."""
    usual = {"state": "triaged", "merged_into": None, "regression": None, "assignee": None, "fixed_in": "2.14.1"}
    regressed = {"state": "regressed", "regression": {"line": "2.13.0", "by": [2]}, "assignee": "Ada"}
    job = {"id": "0123456789abcdef", "task": "minify", "status": "done", "submitter": "old", "token_id": 1, "bug_id": 1}
    job |= {"filename": "a.py", "title": "Night run", "upload_id": 1, "options": {"note": "on a Tuesday"}}
    job |= {"device": "cpu", "created_at": THEN, "stop_requested": False, "has_repro": False}
    rows = {
        "token": [{"name": "old", "digest": tokens.digest("an old token"), "created_at": THEN}],
        "blob": [{"digest": "0" * 64, "size": 0, "touched_at": THEN}],
        "job": [job | dict.fromkeys(("attempt", "lost_attempts", "event_count"), 0)],
        "job_text": [{"job_id": job["id"], "name": "night run a.py", "body": "night run a.py"}],
        "bug": [stored_bug(1, **usual | regressed), stored_bug(2, **usual | {"merged_into": 1})],
        "bug_text": [{"id": number, "body": "an old title notes"} for number in (1, 2)],
        "sighting": [{"job_id": f"gone{number}", "bug_id": number, "seen_at": THEN} for number in (1, 2)],
        "bug_result": [stored_result(2, "next", "2.14.1", "passes") | {"passes": 1}],
    }
    store(database_url, "0005", rows)
    team = Team(make_harness(database_url=database_url))
    team.client.headers["Authorization"] = "Bearer an old token"

    assert team.harness.job(job["id"])["options"]["note"] == "on a Tuesday"
    assert [(team.bug(n)["notes"], team.bug(n)["fixed_in"]) for n in (1, 2)] == [
        ("Old notes", None),
        ("Old notes", "2.14.1"),
    ]
    assert team.queue(q='"old notes" ada "a tuesday"') == [1]
    team.post(2, "unmerge").raise_for_status()
    assert team.bug(1)["state"] == "fixed"


def test_an_exports_bug_in_format_1_keeps_its_step_and_is_joined_by_the_next_job(make_harness, database_url):
    accuracy = {"call": 1, "error": 1.0, "noise": 0.0, "detail": "off", "channel": "state", "aspect": "aliasing"}
    report = {"stage": None, "frontend": "export", "frontend_stage": "serialize", "accuracy": accuracy}
    rows = {"blob": [{"digest": "0" * 64, "size": 0, "touched_at": THEN}], "bug": [stored_bug(1, report=report)]}
    store(database_url, "0005", rows)
    team = Team(make_harness(database_url=database_url))

    bug = team.bug(1)
    assert (bug["stage"], bug["report"]["stage"]) == ("serialize", "serialize")
    assert (bug["report"]["format"], bug["report"]["accuracy"]["aspect"]) == (2, "aliasing")
    team.harness.publish(team.harness.claim(team.harness.upload()), crash_report(fingerprint="old1"))
    assert team.queue() == [1]
