"""The engine that an idle slot keeps waiting, with the real worker, sandbox and engine."""

import fcntl
import json
import re
import sys
import time
import venv
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from tests.service.servers import eventually, is_alive
from torchrepro_server.settings import Settings
from torchrepro_worker import slots, spares
from torchrepro_worker.guard import Shutdown
from torchrepro_worker.toolchains import shelf

LOOKING = """
import colorsys, json, os, sys
from pathlib import Path
import torch

marks = [Path(folder, "mark") for folder in ("/tmp", "/dev/shm", Path.home(), "/tmp/job/work/built")]
[engine] = [path.parent for path in Path("/proc").glob("[0-9]*/cmdline") if b"--standby" in path.read_bytes()]
seen = {
    "engine": engine.joinpath("stat").read_text().split()[21],
    "files": [str(path) for path in [*marks, *Path("/tmp").rglob("first.py")] if path.exists()],
    "patched": [hasattr(module, "mark") for module in (torch, colorsys)],
    "imported": "torch.utils.benchmark" in sys.modules,
    "variable": os.environ.get("MARK"),
}
print("seen:", json.dumps(seen))
"""
MARKING = """
import torch.utils.benchmark

torch.mark = colorsys.mark = True
for path in marks:
    path.touch()
"""
COMPILING = 'torch.compile(torch.sin, backend="eager")(torch.ones(1))'
HOLLOW_TORCH = "raise ImportError('this torch is hollow')"
SLOW_TORCH = "import time\ntime.sleep(600)"


def make_runtime(folder, torch):
    venv.create(folder, symlinks=True)
    (package := next(folder.glob("lib/*/site-packages")) / "torch").mkdir()
    (package / "__init__.py").write_text(torch)
    (package / "version.py").write_text("__version__ = '2.13.0'\ncuda = None\n")
    return {"python": str(folder / "bin/python")}


def shelve(slot, runtime=0):
    """An empty toolchain, which is enough for a runtime that builds nothing."""
    (folder := shelf.place(slot, slot.runtimes[runtime])).mkdir(parents=True)
    return folder


def serve(make_deployment, runtimes, sandbox=True):
    service = make_deployment(engine_script="", prebuild=False, runtimes=runtimes, sandbox=sandbox)
    shelve(slots.plan(Settings(data_dir=service.settings["data_dir"], runtimes=runtimes, sandbox=sandbox))[0])
    return service, service.serve()


def finish(service, script, name="job.py", **options):
    response = service.client.post("/api/v1/jobs", files={"script": (name, script)}, data=options)
    return service.wait(response.raise_for_status().json()["id"])


def seen_by(service, job):
    return json.loads(re.search(rb"seen: (.*)", service.artifact(job["id"], "compiled.log"))[1])


def test_a_job_gets_an_engine_that_was_waiting_and_nothing_of_the_job_before(make_deployment):
    # With no compiler, no header is built.
    service, part = serve(make_deployment, {"main": {"python": sys.executable, "env": {"CXX": "/bin/false"}}})
    still_warming = eventually(part.spare)
    first = finish(service, LOOKING + MARKING + COMPILING, "first.py", env="MARK=yes")
    assert (seen_by(service, first)["variable"], is_alive(still_warming)) == ("yes", False)

    engine = part.warm_spare()
    started = Path(f"/proc/{engine.pid}/stat").read_text().split()[21]
    [parent] = engine.children()
    switches = [process.num_ctx_switches() for process in (engine, parent)]
    time.sleep(0.5)
    assert [process.num_ctx_switches() for process in (engine, parent)] == switches

    second = finish(service, LOOKING + COMPILING)
    clean = {"files": [], "patched": [False, False], "imported": False, "variable": None}
    assert seen_by(service, second) == {"engine": started, **clean}
    events = service.client.get(f"/api/v1/jobs/{second['id']}/events").text
    assert float(re.search(r'"seconds": ?([\d.]+)', events)[1]) < 0.5


def test_a_job_that_cannot_use_the_spare_starts_its_own_engine(make_deployment, tmp_path):
    runtime = make_runtime(tmp_path / "venv", HOLLOW_TORCH)
    service, part = serve(make_deployment, {"main": runtime, "other": runtime})

    def takes_the_spare(**options):
        job = finish(service, COMPILING, **options)
        assert "cannot load torch: ImportError: this torch is hollow" in job["report"]["summary"]
        return f"job={job['id']} takes the spare" in part.log

    part.warm_spare()
    assert takes_the_spare()
    unsuited = eventually(part.spare)
    assert (takes_the_spare(runtime="other"), is_alive(unsuited)) == (False, False)
    eventually(part.spare).kill()
    eventually(lambda: "so the next job starts its own engine" in part.log)
    assert not takes_the_spare()

    eventually(part.spare)
    family = part.workers()
    assert part.stop() == 0
    assert not any(map(is_alive, family))


def test_with_no_sandbox_neither_kill_9_nor_shutdown_leaves_a_process_or_a_folder(make_deployment, tmp_path):
    _, part = serve(make_deployment, {"main": make_runtime(tmp_path / "venv", SLOW_TORCH)}, sandbox=False)
    eventually(lambda: (engine := part.spare()) and engine.children())
    [folder], (slot, *family) = tmp_path.glob("torchrepro-*"), part.workers()
    slot.kill()
    eventually(lambda: not folder.exists() and not any(map(is_alive, family)))

    eventually(part.spare)
    family = part.workers()
    assert part.stop() == 0
    assert (any(map(is_alive, family)), list(tmp_path.glob("torchrepro-*"))) == (False, [])


@pytest.fixture
def slot(tmp_path, bubblewrap):
    runtime = make_runtime(tmp_path / "venv", SLOW_TORCH)
    return slots.plan(Settings(data_dir=tmp_path / "data", runtimes={"main": runtime, "other": runtime}))[0]


def is_borrowed(toolchain):
    with shelf.locked(toolchain, fcntl.LOCK_EX) as free:
        return not free


@pytest.mark.parametrize("change", ["none", "device", "toolchain", "torch", "package"])
def test_a_spare_holds_its_toolchain_and_suits_only_what_it_was_made_for(slot, change):
    toolchain, torch = shelve(slot), slot.runtimes[0].torch_folder
    with closing(spares.Spares(slot, Shutdown(0))) as keeper:
        keeper.start()
        eventually(lambda: any("bwrap" in child.name() for child in psutil.Process().children()))
        assert is_borrowed(toolchain)
        if change == "toolchain":
            shelve(slot, 1)
        elif change == "torch":
            (torch / "version.py").write_text("upgraded")
        elif change == "package":
            (torch.parent / "installed").mkdir()
        with keeper.during_job("cuda" if change == "device" else "cpu", slot.runtimes[0]) as spare:
            assert bool(spare) == is_borrowed(toolchain) == (change == "none")
    assert not is_borrowed(toolchain)


@pytest.mark.parametrize("settings", [{"spare": False}, {"engine_script": __file__}, {"queues": ["cuda"]}, {}])
def test_none_is_made_when_it_is_off_or_no_job_could_use_it_or_the_toolchain_is_not_built(slot, settings):
    if settings:
        shelve(slot)
    slot = replace(slot, settings=slot.settings.model_copy(update=settings))
    with closing(spares.Spares(slot, Shutdown(0))) as keeper:
        keeper.start()
        time.sleep(0.1)
        with keeper.during_job("cpu", slot.runtimes[0]) as spare:
            assert spare is None
