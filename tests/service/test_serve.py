"""`torchrepro serve`."""

import hashlib
import io
import json
import re
import stat
import subprocess
import sys
import textwrap
import zipfile

import httpx2
import pytest

from tests.service import chaos
from tests.service.deployment import Deployment, stand_in
from tests.service.harness import REPRO
from tests.service.servers import eventually, is_alive


@pytest.fixture(scope="module")
def service(tmp_path_factory, bubblewrap):
    runtimes = {name: {"python": sys.executable} for name in ("stable", "nightly")}
    deployment = Deployment(tmp_path_factory.mktemp("serve"), runtimes=runtimes)
    try:
        deployment.serve()
        yield deployment
    finally:
        deployment.close()


def test_the_printed_curl_line_fetches_a_repro(service):
    [line] = eventually(lambda: re.findall(r"^  (curl .*)$", service.parts[0].log, re.MULTILINE))
    (service.folder / "train.py").write_text(stand_in())
    subprocess.run(line, shell=True, check=True, cwd=service.folder, env={"PATH": service.env["PATH"]})
    assert (service.folder / "repro.py").read_text() == REPRO


def test_the_printed_link_holds_no_token_and_signs_in_once(service):
    [link] = eventually(lambda: re.findall(r"^  (http.*)$", service.parts[0].log, re.MULTILINE))
    assert service.token not in link
    assert [httpx2.get(link, trust_env=False).status_code for _ in range(2)] == [303, 401]


def test_the_values_of_a_jobs_variables_reach_the_job_and_its_retry_and_nobody_else(service):
    secret = "hf_c4n4ry/0123456789+x"
    code = """
        import hashlib, urllib.parse, zipfile
        value = spec["options"]["env"]["HUB_TOKEN"]
        said = f"401 for https://hub/?key={urllib.parse.quote(value, '')} with {spec['options']['env']}"
        emit("log", text=said), emit("best", text=f"key = {value!r}"), print(said, file=sys.stderr, flush=True)
        write("compiled.log", said)
        with zipfile.ZipFile(out / "capture.zip", "w") as capture:
            capture.writestr("manifest.json", json.dumps(said))
        tell(got=hashlib.sha256(value.encode()).hexdigest(), resumes=bool(spec["resume"]))
        publish(fingerprint="canary", summary=said, notes=[said], error={"type": "OSError", "message": said})
    """
    first = service.finish(code, env=[f"HUB_TOKEN={secret}", "PIN=4711"])
    job = service.wait(service.client.post(f"/api/v1/jobs/{first['id']}/retry", json={"budget": "300"}).json()["id"])
    assert (job["options"]["env"], job["options"]["budget"]) == ({"HUB_TOKEN": "(hidden)", "PIN": "(hidden)"}, 300)
    assert job["report"]["summary"].endswith("?key=$HUB_TOKEN with {'HUB_TOKEN': '$HUB_TOKEN', 'PIN': '$PIN'}")
    facts = json.loads(service.artifact(job["id"], "facts.json"))
    assert facts == {"got": hashlib.sha256(secret.encode()).hexdigest(), "resumes": True}

    own, bug = f"/jobs/{job['id']}", f"/bugs/{job['bug_id']}"
    paths = ["/jobs", "/bugs", own, bug]
    paths += [f"/api/v1{path}" for path in (*paths, f"{own}/events", f"{own}/best.py", f"{own}/artifacts")]
    given = {path: service.client.get(path).raise_for_status().content for path in paths}
    bundle = zipfile.ZipFile(io.BytesIO(service.client.get(f"/api/v1{own}/bundle.zip").content))
    given |= {name: bundle.read(name) for name in bundle.namelist()} | {"log": service.parts[0].log.encode()}
    assert [name for name, data in given.items() if b"c4n4ry" in data or b"'4711" in data] == []
    assert b"$HUB_TOKEN" in given["compiled.log"]
    assert service.client.get(f"/api/v1{own}/artifacts/.capture.zip").status_code == 404
    assert service.client.get("/api/v1/jobs?q=c4n4ry").json()["items"] == []


def test_its_files_are_private_and_a_second_serve_is_refused(service):
    assert all(stat.S_IMODE(path.stat().st_mode) & 0o077 == 0 for path in service.folder.glob("data/*.db"))
    second = service.run("serve", "--port", 0)
    assert (second.returncode, "Another `torchrepro serve`" in second.stderr) == (1, True)


def test_a_job_gets_its_runtime_the_others_and_its_limits(service):
    assert service.facts("tell(**spec)")["options"]["runtime"] == "stable"
    spec = service.facts("tell(**spec)", runtime="nightly")
    assert (spec["options"]["runtime"], list(spec["other_runtimes"])) == ("nightly", ["stable"])
    assert spec["memory_limit"] == 14 * 2**30
    offers = service.client.get("/api/v1/runtimes").json()["items"]
    assert [(offer["name"], offer["default"]) for offer in offers] == [("nightly", False), ("stable", True)]
    assert "torch" in offers[0]["packages"]


def test_a_cancelled_job_leaves_no_process_and_never_runs_again(service):
    job_id = service.submit("""
        if os.fork() == 0:
            os.setsid()
            os.fork() and os._exit(0)
            time.sleep(600)
        emit("best", text="so far")
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        linger()
    """)
    service.await_lingering(job_id)
    _, *sandbox = service.parts[0].workers()
    assert len(sandbox) >= 4
    service.client.post(f"/api/v1/jobs/{job_id}/cancel")
    eventually(lambda: not any(map(is_alive, sandbox)))
    assert service.finish()["status"] == "done"
    assert (service.job(job_id)["status"], service.job(job_id)["attempt"]) == ("cancelled", 1)
    assert service.client.get(f"/api/v1/jobs/{job_id}/best.py").text == "so far"


def test_finishing_early_gives_the_best_so_far(service):
    job_id = service.submit("linger()\npublish(code='# the best so far')")
    service.await_lingering(job_id)
    assert service.client.post(f"/api/v1/jobs/{job_id}/finish").status_code == 202
    assert service.wait(job_id)["status"] == "done"
    assert service.artifact(job_id, "repro.py") == b"# the best so far"


def test_the_engine_is_told_that_its_bug_is_explained_already_and_what_cured_it(service):
    cured = [{"change": "x", "verified": True, "kinds": ["opaque copy"]}]
    first = service.finish(
        f"publish(fingerprint='known')\npublish(fingerprint='known', explained=True, workarounds={cured})"
    )
    waits = "while not (known := Path(spec['known']).read_text()): time.sleep(0.01)"
    second = service.finish(f"publish(fingerprint='known')\n{waits}\ntell(**json.loads(known))")
    assert (first["report"]["explained"], second["status"], second["bug_id"]) == (True, "done", first["bug_id"])
    assert json.loads(service.artifact(second["id"], "facts.json")) == {"is_explained": True, "kinds": ["opaque copy"]}
    assert "explained before" in service.client.get(f"/api/v1/jobs/{second['id']}/events").text


def test_a_further_fault_is_stored_as_a_job_without_the_values_of_variables(service):
    orders = """
        write('repro-2.py', REPRO)
        write('issue-2.md', '# Another')
        said = {'summary': 'It read ' + spec['options']['env']['KEY'], 'fingerprint': 'hidden'}
        write('report-2.json', json.dumps({'verdict': 'crash', **said}))
        publish(fingerprint='first', faults=[{'verdict': 'crash', 'summary': ''}] * 2)
    """
    job = service.finish(textwrap.dedent(orders), env="KEY=correct-horse-battery")
    [part] = [own for own in service.client.get("/api/v1/jobs").json()["items"] if own["part_of"] == job["id"]]
    assert (part["report"]["summary"], part["bug_id"] in (None, job["bug_id"])) == ("It read $KEY", False)
    assert b"horse" not in service.artifact(job["id"], "report-2.json")


def test_a_recheck_runs_a_bugs_repro_on_the_named_runtime(service):
    bug_id = service.finish("publish(fingerprint='recheck', code='print(1)')")["bug_id"]
    service.client.post(f"/api/v1/bugs/{bug_id}/recheck", json={"runtime": "nightly"}).raise_for_status()
    [job] = service.client.get("/api/v1/jobs", params={"task": "recheck"}).json()["items"]
    assert service.wait(job["id"])["status"] == "done"
    result = json.loads(service.artifact(job["id"], "recheck.json"))
    assert (result["runtime"], result["result"]) == ("nightly", "passes")


def test_an_engine_that_crashes_fails_its_job_and_leaves_its_log(service):
    job = service.finish("raise RuntimeError('a bug of ours')")
    assert (job["status"], job["attempt"]) == ("failed", 1)
    assert b"a bug of ours" in service.artifact(job["id"], "engine-stderr.log")


def test_input_that_only_the_engine_refuses_gets_its_message(service):
    job = service.finish("emit('error', text='No entry. Name one.')\nsys.exit(2)")
    assert (job["report"]["verdict"], job["report"]["summary"]) == ("inconclusive", "No entry. Name one.")


def test_every_job_ends_once_under_kill_9(make_deployment):
    deployment = make_deployment(max_attempts=10)
    serve = deployment.serve()

    def kill():
        family = serve.kill()
        eventually(lambda: not any(map(is_alive, family)), what="the worker and its sandbox to die with serve")
        serve.start()

    assert chaos.run(deployment, {"kill": kill}, jobs=9, rounds=2)["done"] == 9


def test_without_bubblewrap_nothing_starts_unless_the_sandbox_is_turned_off(make_deployment, tmp_path):
    deployment = make_deployment(token="")
    deployment.env["PATH"] = str(tmp_path)
    for command in (["worker"], ["serve", "--port", 0]):
        refused = deployment.run(*command)
        assert refused.returncode == 1
        assert re.search("bubblewrap is not installed.*TORCHREPRO_SANDBOX=off", refused.stderr, re.DOTALL)

    deployment.settings |= {"sandbox": "off", "reuse": True}
    serve = deployment.serve()
    assert "there is no sandbox" in serve.log
    token = (tmp_path / "data/token").read_text().strip()
    deployment.client.headers["Authorization"] = f"Bearer {token}"
    # Such a job may have read any file of the machine.
    twice = [deployment.finish(explain=False) for _ in range(2)]
    assert [(job["status"], job["reused_from"]) for job in twice] == [("done", None)] * 2
    assert serve.stop() == 0
    assert token in serve.log


def test_an_idle_worker_offers_a_runtime_that_was_added_while_it_ran(deployment):
    assert deployment.run("runtime", "add", "newer", "--python", sys.executable).returncode == 0
    eventually(lambda: "newer" in deployment.client.get("/api/v1/runtimes").text, what="the new runtime")
    assert deployment.finish(runtime="newer")["runtime"] == "newer"


def test_a_verdict_outlives_an_engine_that_dies_in_the_search(service):
    orders = """
        write('report.json', json.dumps({'verdict': 'hang', 'summary': 'It is stuck.'}))
        emit('log', 'diagnose', text='It is stuck.', verdict='hang')
        raise SystemExit(3)
    """
    job = service.finish(textwrap.dedent(orders))
    assert (job["status"], job["report"]["verdict"]) == ("done", "hang")
    assert job["report"]["notes"] == ["The engine exited with code 3. This is what it had published by then."]
