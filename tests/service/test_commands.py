import json
import os
import sys

import pytest
from typer.testing import CliRunner

from tests.service.servers import free_port
from torchrepro.cli import app


@pytest.fixture
def run(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("TORCHREPRO_")]:
        monkeypatch.delenv(name)

    def run(*arguments, **settings):
        env = {f"TORCHREPRO_{name.upper()}": str(value) for name, value in ({"data_dir": tmp_path} | settings).items()}
        return CliRunner().invoke(app, arguments, env=env, catch_exceptions=False)

    return run


def test_a_token_works_from_creation_to_revocation(run, api):
    secret = run("token", "create", "ada").stdout.strip()
    headers = {"Authorization": f"Bearer {secret}"}
    assert api.client.get("/api/v1/jobs", headers=headers).status_code == 200
    assert "is taken" in run("token", "create", "ada").stderr
    assert run("token", "revoke", "ada").exit_code == 0
    assert api.client.get("/api/v1/jobs", headers=headers).status_code == 401
    listing = run("token", "list").stdout
    assert ("ada" in listing, "revoked" in listing, secret in listing) == (True, True, False)
    assert run("token", "revoke", "ada").exit_code == 2


def test_a_teams_database_must_be_migrated_on_purpose(run, postgres):
    url = postgres.new_database()
    for command in (["api"], ["token", "list"]):
        assert "Run `torchrepro migrate`" in run(*command, database_url=url).stderr
    assert run("migrate", database_url=url).exit_code == 0
    assert run("token", "list", database_url=url).exit_code == 0


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_upload", "lots"),
        ("lease", "0"),
        ("queues", "tpu"),
        ("runtimes", "{"),
        ("runtimes", '{"a b": {}}'),
        ("database_url", "nonsense"),
        ("database_url", "mysql://user:hunter2@127.0.0.1/db"),
        ("broker_url", "localhost"),
    ],
)
def test_a_bad_setting_is_named(run, name, value):
    result = run("migrate", **{name: value})
    assert result.exit_code == 2
    assert f"TORCHREPRO_{name.upper()}" in result.stderr
    assert "hunter2" not in result.stderr


def test_doctor_passes_here(run, bubblewrap):
    result = run("doctor")
    assert result.exit_code == 0, result.stdout
    assert "ok    compiler for default: g++" in result.stdout


def test_doctor_says_how_to_mend_each_fault(run, tmp_path):
    result = run(
        "doctor",
        runtimes=json.dumps(
            {"gone": {"python": str(tmp_path / "python")}, "odd": {"python": sys.executable, "mounts": ["x"]}}
        ),
        database_url=f"postgresql://user:hunter2@127.0.0.1:{free_port()}/db",
        broker_url=f"redis://:hunter2@127.0.0.1:{free_port()}",
    )
    assert result.exit_code == 1
    assert result.stdout.count("FAIL") == 4
    assert all(f"TORCHREPRO_{name}" in result.stdout for name in ("RUNTIMES", "DATABASE_URL", "BROKER_URL"))
    assert "hunter2" not in result.output
