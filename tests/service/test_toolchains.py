"""The prebuilt toolchain, in the real sandbox. A few lines of Python stand in for torch and its compiler."""

import json
import sys
import textwrap
import venv
from dataclasses import replace

import pytest

from tests.service.servers import eventually
from torchrepro_server.settings import Settings
from torchrepro_worker import slots
from torchrepro_worker.sandbox.opening import open_box
from torchrepro_worker.toolchains import shelf
from torchrepro_worker.toolchains.builder import Builder

HEADER_BYTES = 3 * 2**20
FILES = """
import json, os, tempfile
from pathlib import Path
cache = Path(tempfile.gettempdir(), "torchinductor_job")
header, lock, program = (cache / name for name in ("headers/a.h.gch", "headers/locks/a.lock", "toolchain-1/isa.so"))
"""
BUILD = f"""{FILES}
for path, data in ((header, b"h" * {HEADER_BYTES}), (lock, b""), (program, b"program")):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
"""
LOOK = f"""{FILES}
files = [path for path in cache.rglob("*") if path.is_file()]
seen = {{path.name: [path.read_text()[:8], path.stat().st_size] for path in files}}
"""
AS_BUILT = {"a.h.gch": ["hhhhhhhh", HEADER_BYTES], "a.lock": ["", 0], "isa.so": ["program", 7]}


class StandInBuilder(Builder):
    def __init__(self, slot, code=BUILD):
        super().__init__(slot)
        self.code, self.builds = code, 0

    def command(self, runtime, work):
        self.builds += 1
        return [sys.executable, "-I", "-c", self.code]


@pytest.fixture
def slot(tmp_path, bubblewrap):
    """Its one runtime has a made-up torch and compiler."""
    venv.create(folder := tmp_path / "venv", symlinks=True)
    (package := next(folder.glob("lib/*/site-packages")) / "torch").mkdir()
    (package / "__init__.py").touch()
    (package / "version.py").write_text("__version__ = '2.13.0'\ncuda = None\n")
    (folder / "bin/g++").touch(0o755)
    return slots.plan(Settings(data_dir=tmp_path / "data", runtimes={"main": {"python": folder / "bin/python"}}))[0]


def changed(slot, **settings):
    return replace(slot, settings=slot.settings.model_copy(update=settings))


def run_job(slot, code):
    with shelf.borrow(slot, slot.runtimes) as lent, open_box(slot, "cpu", slot.runtimes[0], lent) as box:
        output, errors = box.start([sys.executable, "-I", "-c", code]).communicate()
    assert errors == b""
    return output


def look(slot):
    return json.loads(run_job(slot, f"{LOOK}\nprint(json.dumps(seen))"))


def test_a_job_cannot_change_the_toolchain_that_the_next_one_reads(make_deployment):
    # Less scratch than the header's size.
    service = make_deployment(sandbox_scratch="1MiB")
    service.serve()
    assert service.facts(f"{LOOK}\ntell(**seen)") == {}
    StandInBuilder(slots.plan(Settings(data_dir=service.settings["data_dir"]))[0]).catch_up()

    meddling = """
        shared, refused = header.resolve(), 0
        for change in (
            lambda: header.write_text("poison"),
            lambda: header.chmod(0),
            lambda: shared.unlink(),
            lambda: (shared.parent / "b.h.gch").write_text("poison"),
            lambda: (shared.parents[1] / "toolchain-1/isa.so").write_text("poison"),
        ):
            try:
                change()
            except OSError:
                refused += 1
        # What torch itself does: it takes the lock, and builds a header for other flags.
        lock.write_text("mine")
        (header.parent / "b.h.gch").write_text("mine")
        program.write_text("mine")
        header.unlink()
        header.write_text("mine")
        tell(refused=refused, before=seen)
    """
    assert service.facts(LOOK + textwrap.dedent(meddling)) == {"refused": 5, "before": AS_BUILT}
    assert service.facts(f"{LOOK}\ntell(**seen)") == AS_BUILT


def test_with_no_sandbox_a_job_gets_a_copy(slot):
    slot = changed(slot, sandbox=False)
    StandInBuilder(slot).catch_up()
    run_job(slot, f"{FILES}\nheader.write_text('mine')")
    assert look(slot) == AS_BUILT


def test_a_toolchain_is_no_part_of_a_jobs_scratch(slot):
    def scratch():
        with shelf.borrow(slot, slot.runtimes) as lent, open_box(slot, "cpu", slot.runtimes[0], lent) as box:
            return len(lent), box.usage().scratch

    _, without = scratch()
    StandInBuilder(slot).catch_up()
    assert scratch() == (1, without)


def test_a_toolchain_that_does_not_fit_is_left_out_whole(slot):
    StandInBuilder(slot, f"{BUILD}\nprogram.write_bytes(bytes(2**19))").catch_up()
    assert look(changed(slot, sandbox_scratch=2**16)) == {}


@pytest.mark.parametrize("part", ["bin/g++", "lib/*/site-packages/torch/version.py"])
def test_it_is_built_once_and_again_when_torch_or_the_compiler_changes(slot, tmp_path, part):
    StandInBuilder(slot).catch_up()
    (restarted := StandInBuilder(slot)).catch_up()
    assert (restarted.builds, look(slot)) == (0, AS_BUILT)

    with shelf.borrow(slot, slot.runtimes) as [old]:
        next((tmp_path / "venv").glob(part)).write_text("upgraded")
        assert look(slot) == {}
        restarted.catch_up()
        assert (restarted.builds, look(slot), old.exists()) == (1, AS_BUILT, True)
    restarted.catch_up()
    assert list(old.parent.iterdir()) == [shelf.place(slot, slot.runtimes[0])]


@pytest.mark.parametrize(
    ("code", "cause"),
    [(f"{BUILD}\nraise SystemExit('no space')", "no space"), (f"{BUILD}\nheader.unlink()", "no precompiled header")],
    ids=["loud", "silent"],
)
def test_a_failed_build_is_logged_once_and_jobs_go_without(slot, caplog, code, cause):
    builder = StandInBuilder(slot, code)
    builder.catch_up()
    builder.catch_up()
    assert (builder.builds, caplog.text.count(cause), look(slot)) == (1, 1, {})


def test_a_data_folder_that_cannot_be_made_costs_only_the_toolchain(slot, caplog):
    slot.settings.data_dir.touch()
    StandInBuilder(slot).catch_up()
    assert ("each job builds its own" in caplog.text, look(slot)) == (True, {})


def test_a_build_holds_up_no_job_and_no_other_worker_and_ends_with_its_own(slot):
    slow = StandInBuilder(slot, f"{BUILD}\nimport time\ntime.sleep(600)")
    slow.start()
    eventually(lambda: slow.builds)
    (other := StandInBuilder(slot)).catch_up()
    assert (other.builds, look(slot)) == (0, {})
    slow.stop()
    eventually(lambda: other.catch_up() or other.builds)
    assert look(slot) == AS_BUILT


@pytest.mark.parametrize("settings", [{"prebuild": False}, {"engine_script": __file__}])
def test_nothing_is_built_when_it_is_off_or_the_engine_is_a_stand_in(slot, settings):
    builder = StandInBuilder(changed(slot, **settings))
    builder.start()
    builder.stop()
    assert (builder.builds, slot.settings.data_dir.exists()) == (0, False)
