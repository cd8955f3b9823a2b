"""`torchrepro bugs` against a real `torchrepro serve`."""

import json

from typer.testing import CliRunner

from tests.triage.reports import HOSTILE
from torchrepro.cli import app


def test_triage_from_the_command_line(deployment):
    def bugs(*arguments, code=0):
        env = {"TORCHREPRO_URL": deployment.url, "TORCHREPRO_TOKEN": deployment.token}
        result = CliRunner().invoke(app, ["bugs", *map(str, arguments)], env=env, color=True, catch_exceptions=False)
        assert result.exit_code == code, result.output
        assert "\x1b" not in result.output
        return result.stderr if code else result.stdout

    source = "torch.compile(f)  # é\r\n"
    first, second = (deployment.finish(f"publish({source!r}, fingerprint={name!r})")["bug_id"] for name in "ab")
    bugs("set", second, "--state", "triaged", "--assignee", "ada", "--title", f"{HOSTILE}\nx", "--notes", HOSTILE)
    header, *rows = bugs("list").splitlines()
    assert header.startswith("BUG  STATE")
    assert [row.split()[:2] for row in rows] == [[str(first), "new"], [str(second), "triaged"]]
    assert "\\x1b[2J[a](b)" in rows[1]
    assert [bug["id"] for bug in json.loads(bugs("list", "onerror", "--assignee", "ada", "--json"))["items"]] == [
        second
    ]
    assert json.loads(bugs("list", "--limit", 1, "--json"))["next"]
    assert bugs("repro", first) == source.replace("\r", "")  # The runner's own decoding folds line ends.
    bugs("set", first, "--title", "A better title")
    assert bugs("issue", first).startswith("# A better title\n")

    assert "first changed the state from new to triaged" in bugs("show", second)
    assert json.loads(bugs("set", second, "--assignee", "", "--json"))["assignee"] is None
    assert "version   3" in bugs("show", second)
    assert "changed the notes" in bugs("set", second, "--notes", "late", "--version", 1, code=1)
    assert f"merged    bug {second}" in bugs("merge", f"#{second}", "--into", f"#{first}")
    assert bugs("list", f"#{second}").splitlines()[1].split()[:2] == [str(second), "merged"]
    assert "state     triaged" in bugs("unmerge", second)

    bugs("set", first, "--state", "fixed")
    assert bugs("recheck", first, "--runs", 2).count(": fails\n") == 2
    assert "state     regressed" in bugs("show", first)

    assert "nothing to change" in bugs("set", first, code=2)
    assert "'triaged'" in bugs("set", first, "--state", "done", code=2)
    assert "No worker offers" in bugs("recheck", first, "--runtime", "nightly", code=2)
    assert "a bug's number" in bugs("show", "six", code=2)
    assert "There is no bug 99." in bugs("show", 99, code=1)
    assert "still has jobs" in bugs("delete", first, code=1)
