"""The check of `benchmarks/drafts.py`, on repros that fail without torch."""

import pytest

from benchmarks.drafts import check, run_alone
from tests.triage.reports import COLLECT_ENV, report
from torchrepro_minify.draft import draft_issue

UPLOAD = "def forward(x):\n    y = secret_layer(x,scale = 3)\n    raise AssertionError('size 3==3')\n"
CRASH = "# torch 2.13.0: AssertionError: size 2==2\nraise AssertionError('size %d==%d' % (2, 2))\n"
SLOW = "raise AssertionError('%.2f ms compiled, %.2f ms in eager' % (9, 2))\n"


@pytest.fixture
def faults(tmp_path):
    """`faults(verdict, repro, old, new)` checks the true draft, with one replacement made in it and in its repro."""

    def run(verdict, repro, old="", new=""):
        found = report(verdict, repro=report().repro.model_dump() | {"log": run_alone(repro).output})
        files = {"issue.md": draft_issue(found, repro, COLLECT_ENV), "repro.py": repro}
        assert old in files["issue.md"]
        for name, text in files.items():
            (tmp_path / name).write_text(text.replace(old, new))
        (tmp_path / "report.json").write_text(found.model_dump_json())
        (tmp_path / "train.py").write_text(UPLOAD)
        return check(tmp_path, tmp_path / "train.py")

    return run


def test_a_true_draft_is_sound(faults):
    assert faults("crash", CRASH) == []


def test_the_scripts_numbers_are_caught_wherever_they_stand(faults):
    places = [fault.partition(" quotes")[0] for fault in faults("crash", CRASH, "2==2", "3==3")]
    assert places == ["the title", "the first comment", "the description", "the log"]
    assert faults("crash", CRASH, "It raises", "At call 17 it raises") == ["the description has the number 17"]


@pytest.mark.parametrize("leak", ["y = secret_layer(x,scale = 3)", "lambda: secret_layer(x, scale=3)", "at train.py"])
def test_the_uploads_lines_and_name_are_caught(faults, leak):
    [fault] = faults("crash", CRASH, "#### Workaround", f"#### Workaround\n{leak}")
    assert fault.endswith("of the upload")


def test_a_measurement_may_vary_but_not_by_much(faults):
    assert faults("slow", SLOW, "9.00 ms", "12.50 ms") == []
    assert len(faults("slow", SLOW, "9.00 ms", "90.00 ms")) == 2


def test_a_repro_that_passes_is_caught(faults):
    assert "the repro does not fail" in faults("crash", CRASH, "raise Ass", "Ass")
