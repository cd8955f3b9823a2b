"""`runtime` and `bisect`, on environments whose made-up torch is little more than its version."""

import json
import sys
import venv
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest

from torchrepro_minify.contract import versions
from torchrepro_minify.contract.report import Regression, RuntimeResult
from torchrepro_worker import kept_runtimes

REPRO = """
import os
from importlib.metadata import version

minor = int(version("torch").split(".")[1])
assert minor != 93, "this torch lacks what the repro calls"
if os.environ.get("TORCHDYNAMO_DISABLE") != "1":
    assert not 92 < minor < 95, "the fault"
"""


def torch_files(number):
    return {
        "torch/__init__.py": "",
        "torch/version.py": f"__version__ = {number!r}\ncuda = None\n",
        f"torch-{number}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: torch\nVersion: {number}\n",
        f"torch-{number}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"torch-{number}.dist-info/RECORD": "",
    }


def environment(folder, number):
    venv.create(folder, symlinks=True)
    packages = next(folder.glob("lib/*/site-packages"))
    for name, text in torch_files(number).items():
        (packages / name).parent.mkdir(exist_ok=True)
        (packages / name).write_text(text)
    return folder


@pytest.fixture(autouse=True)
def kept(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHREPRO_RUNTIMES_DIR", str(tmp_path / "kept"))
    return tmp_path / "kept"


@pytest.fixture
def history(cli, tmp_path):
    for minor in range(91, 97):
        folder = environment(tmp_path / str(minor), f"2.{minor}.0")
        assert cli("runtime", "add", f"v{minor}", "--python", str(folder)).exit_code == 0
    Path("repro.py").write_text(REPRO)


@pytest.mark.slow
def test_a_runtime_is_built_listed_and_removed_and_a_failed_build_leaves_nothing(cli, kept, tmp_path):
    with zipfile.ZipFile(wheel := tmp_path / "torch-2.12.0-py3-none-any.whl", "w") as archive:
        for name, text in torch_files("2.12.0").items():
            archive.writestr(name, text)
    failed = cli("runtime", "add", "old", str(tmp_path / "missing-1-py3-none-any.whl"))
    assert (failed.exit_code, "nothing was kept" in failed.stderr, list(kept.iterdir())) == (1, True, [])
    assert cli("runtime", "add", "old", str(wheel)).exit_code == 0
    assert cli("runtime", "list").stdout.split()[:3] == ["old", "torch", "2.12.0"]
    assert "already" in cli("runtime", "add", "old", "torch").stderr
    assert (cli("runtime", "remove", "old").exit_code, list(kept.iterdir())) == (0, [])


@pytest.mark.parametrize("name", ["../up", "..", "default", "a b"])
def test_a_name_that_could_be_a_path_is_refused(cli, kept, name):
    assert "cannot name a runtime" in cli("runtime", "add", name, "--python", sys.executable).stderr
    assert not kept.exists()


def test_an_interpreter_with_too_old_a_torch_is_not_kept_and_one_that_was_taken_is_never_deleted(cli, tmp_path):
    old, new = environment(tmp_path / "a", "2.9.0"), environment(tmp_path / "b", "2.14.0")
    assert "2.11 or later" in cli("runtime", "add", "a", "--python", str(old)).stderr
    cli("runtime", "add", "b", "--python", str(new))
    assert list(kept_runtimes.kept()) == ["b"]
    cli("runtime", "remove", "b")
    assert (kept_runtimes.kept(), (new / "bin/python").exists()) == ({}, True)


@pytest.mark.slow
def test_run_takes_a_runtime_and_tries_the_others(cli, history, tmp_path):
    Path("train.py").write_text("(spec.out / 'spec.json').write_text(spec.model_dump_json())\npublish()")
    assert cli("run", "train.py", "--runtime", "v92", "--out", "out").exit_code == 0
    spec = json.loads(Path("out/spec.json").read_text())
    assert Path(spec["python"]).parent.parent == tmp_path / "92"
    assert set(spec["other_runtimes"]) == {"default", "v91", "v93", "v94", "v95", "v96"}
    assert "only: default, v91" in cli("run", "train.py", "--runtime", "v7").stderr


@pytest.mark.slow
def test_bisect_finds_where_a_fault_came_and_went_and_skips_a_version_that_cannot_run_it(cli, history):
    found = json.loads(cli("bisect", "repro.py", "--json").stdout)
    assert (found["regression"], found["fixed_in"]) == ({"good": "2.92.0", "bad": "2.94.0"}, "2.95.0")
    results = {row["torch"]: row["result"] for row in found["runtimes"]}
    assert (results["2.93.0"], results[version("torch")]) == ("unknown", "passes")


@pytest.mark.slow
def test_bisect_halves_between_a_good_and_a_bad_version(cli, history):
    done = cli("bisect", "repro.py", "--good", "2.91", "--bad", "v94")
    assert done.stdout.endswith("passes on torch 2.92.0, and fails on 2.94.0.\n")
    assert "2.96.0" not in done.stdout
    assert "No runtime has torch '2.9'" in cli("bisect", "repro.py", "--good", "2.9").stderr


@pytest.mark.slow
def test_bisect_repeats_a_repro_that_passes_by_luck(cli, history, tmp_path):
    count = (
        f"with open({str(tmp_path / 'runs')!r}, 'a') as file:\n    file.write('.')\n    is_lucky = file.tell() == 1\n"
    )
    Path("repro.py").write_text(f"import os\n{count}assert is_lucky or 'TORCHDYNAMO_DISABLE' in os.environ")
    done = cli("bisect", "repro.py", "--good", "2.96", "--json", "--writable", str(tmp_path))
    assert json.loads(done.stdout)["runtimes"][0]["result"] == "fails"


def test_bisect_needs_two_versions(cli):
    Path("repro.py").write_text("pass")
    done = cli("bisect", "repro.py")
    assert (done.exit_code, "runtime add" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("results", "regression", "fixed_in"),
    [
        ("2.9:passes 2.10+cpu:fails", ("2.9", "2.10"), None),
        ("2.11:fails 2.12:passes 2.13:fails", ("2.12", "2.13"), None),
        ("2.11:fails 2.12:differs 2.13:passes", None, "2.13"),
        ("2.13+cpu:passes 2.13+cu130:fails", None, None),
        ("2.12:passes 2.13:passes :unknown", None, None),
    ],
)
def test_what_a_row_of_versions_means(results, regression, fixed_in):
    rows = [RuntimeResult(runtime="", torch=t, result=r) for t, r in (word.split(":") for word in results.split())]
    assert versions.regression(rows) == (regression and Regression(good=regression[0], bad=regression[1]))
    assert versions.fixed_in(rows) == fixed_in
