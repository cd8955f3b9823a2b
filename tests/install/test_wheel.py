"""The wheel, away from the checkout. Its dependencies are borrowed from this environment, to spare their download."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from ruff import find_ruff_bin

import torchrepro
from scripts.demo import address

ROOT = Path(__file__).parents[2]
PACKAGES = [ROOT / "torchrepro", *ROOT.glob("*/torchrepro_*")]

# A backend's own error needs no C++ compiler, and is the same on every version of torch.
CRASHING = """
import torch


def picky(graph, inputs):
    if any(node.target is torch.cumsum for node in graph.graph.nodes):
        raise RuntimeError("this backend cannot lower cumsum")
    return graph.forward


@torch.compile(backend=picky)
def step(x):
    return torch.cumsum(x.sin() + 1, 0).relu().sum()


print(step(torch.ones(8)))
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT], check=True)
    [wheel] = folder.iterdir()
    return wheel


def test_the_wheel_holds_every_file_of_the_packages(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    files = {
        path.relative_to(package.parent).as_posix()
        for package in PACKAGES
        for path in package.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert files - names == set()
    for part in ("migrations/versions/", "server/pages/templates/", "server/pages/static/", "minify/probe/"):
        assert any(name.startswith(f"torchrepro_{part}") for name in names), part


def test_the_wheel_claims_no_name_that_a_users_module_might_have(wheel):
    assert [name for name in zipfile.ZipFile(wheel).namelist() if not name.startswith("torchrepro")] == []


@pytest.mark.slow
def test_installed_elsewhere_it_serves_and_runs_a_job(wheel, tmp_path):
    home = tmp_path / "environment"
    venv.create(home, symlinks=True)
    python = home / "bin" / "python"
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-deps", wheel], check=True)
    [packages] = home.glob("lib/*/site-packages")
    # A folder named in a .pth file has its own .pth files ignored, so the editable checkout stays out of reach.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    shutil.copy(find_ruff_bin(), home / "bin")
    (tmp_path / "train.py").write_text(CRASHING)
    env = {name: value for name, value in os.environ.items() if not name.startswith(("TORCHREPRO_", "PYTHONPATH"))}
    env["TORCHREPRO_TOKEN"] = token = "a-token-for-the-installed-service"

    log = tmp_path / "serve.log"
    with log.open("wb") as output:
        command = [home / "bin" / "torchrepro", "serve", "--port", "0", "--data", "data"]
        service = subprocess.Popen(command, cwd=tmp_path, env=env, stdout=output, stderr=output)
    try:
        with torchrepro.Client(address(service, log), token) as client:
            result = client.minify(tmp_path / "train.py", explain=False)
            assert "torchrepro" in client.request("GET", "/")
    finally:
        service.terminate()
        service.wait()
    assert result.verdict == "crash", result.report.summary
    assert result.report.repro.verified
    assert "cumsum" in result.repro
    assert "relu" not in result.repro
