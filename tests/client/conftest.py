import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

import torchrepro


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """One `torchrepro serve` for all these tests, with the stand-in engine."""
    from tests.service.deployment import Deployment

    with contextlib.closing(Deployment(tmp_path_factory.mktemp("service"), max_upload=200_000)) as deployment:
        deployment.serve()
        yield deployment


@pytest.fixture
def client(service):
    with torchrepro.Client(service.url, service.token) as client:
        yield client


@pytest.fixture(autouse=True)
def no_settings(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("TORCHREPRO_")] + ["FORCE_COLOR"]:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def configured(service, monkeypatch, no_settings):
    monkeypatch.setenv("TORCHREPRO_URL", service.url)
    monkeypatch.setenv("TORCHREPRO_TOKEN", service.token)


@pytest.fixture
def cli(monkeypatch):
    """`cli(*arguments)` runs the command in this process. Local jobs go to the scripted engine."""
    from typer.testing import CliRunner

    from tests.client import scripted_engine
    from torchrepro.cli import app

    monkeypatch.setitem(sys.modules, "torchrepro_minify.job", scripted_engine)
    return lambda *arguments, **details: CliRunner().invoke(app, arguments, catch_exceptions=False, **details)


@pytest.fixture
def start():
    """As `cli`, but as a process that can be sent signals."""
    started = []

    def start(*arguments, **streams):
        command = [sys.executable, Path(__file__).with_name("scripted_engine.py"), *arguments]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        started.append(subprocess.Popen(command, text=True, **streams))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
