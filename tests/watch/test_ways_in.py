"""The command wrapper, the pytest plugin, the notebook magic and the wheel, each in a process of its own."""

import ast
import json
import os
import signal
import socket
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

import pytest

import torchrepro
import torchrepro_watch
from tests.engine.scripts import replacing
from tests.service.deployment import eventually

ROOT = Path(__file__).parents[2]
WRONG_AT_SEVEN = "import torch\n" + textwrap.dedent(replacing("torch.erf", "return args[0].erf() / (args[0] != 7)"))
LOOP = """
fn = torch.compile(lambda x: torch.erf(x), backend=backend)
for step in range(9):
    fn(torch.full((3,), step + 1.0))
"""
RANKS = """
import torch.distributed as dist

def main(rank):
    dist.init_process_group("gloo", init_method="file://" + __file__ + ".ranks", rank=rank, world_size=2)
    class Net(torch.nn.Linear):
        def forward(self, x):
            return super().forward(torch.erf(x))
    net = torch.compile(torch.nn.parallel.DistributedDataParallel(Net(3, 1)), backend=backend)
    rows = torch.arange(1.0, 9.0)[:, None].expand(8, 3) + 10 * (1 - rank)
    for x in torch.utils.data.DataLoader(rows, batch_size=1, num_workers=1, multiprocessing_context="fork"):
        net(x).sum().backward()
    dist.destroy_process_group()

if __name__ == "__main__":
    torch.multiprocessing.start_processes(main, nprocs=2, start_method="fork")
"""


def run(folder, *command, **variables):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("TORCHREPRO_", "PYTEST_"))}
    return subprocess.run(command, cwd=folder, env=env | variables, capture_output=True, text=True, timeout=240)


def wrapped(folder, *words, **variables):
    return run(folder, sys.executable, "-m", "torchrepro_watch", *words, **variables)


def sightings(folder):
    return [
        json.loads(zipfile.ZipFile(path).read("torchrepro-capture.json"))["sighting"] for path in folder.glob("*.zip")
    ]


@pytest.mark.slow
def test_the_wrapper_reaches_the_ranks_of_a_shell_launcher_and_keeps_its_status(tmp_path):
    (tmp_path / "train.py").write_text(WRONG_AT_SEVEN + RANKS)
    done = wrapped(tmp_path, "--out", "my captures", "--", "sh", "-c", f"{sys.executable} train.py && exit 42")
    assert done.returncode == 42, done.stderr
    assert [(item["trigger"], item["call"]) for item in sightings(tmp_path / "my captures")] == [("mismatch", 7)]
    assert done.stderr.count("were scanned") == 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "name the command"),
        (["--every", "0", "--", "true"], "a number of calls"),
        (["--overhead", "3", "--", "true"], "from 0 to 1"),
        (["--submit", "--", "true"], "TORCHREPRO_URL"),
        (["--out", "/dev/null/x", "--", "true"], "cannot be written"),
        (["--", "no-such-program"], "cannot run 'no-such-program'"),
    ],
)
def test_the_wrapper_refuses_at_once_what_would_fail_later(tmp_path, words, cause):
    done = wrapped(tmp_path, *words)
    assert done.returncode in (2, 127)
    assert cause in done.stderr


@pytest.mark.slow
def test_it_starts_however_torch_is_imported_and_outlives_signals_to_the_whole_job(tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "sitecustomize.py").write_text("OWNER = 'the user'")
    imports = """
        import importlib.util, os, signal, sys, psutil, sitecustomize
        importlib.util.find_spec("torch")
        spec = importlib.util.find_spec("torch")
        spec.loader = importlib.util.LazyLoader(spec.loader)
        sys.modules["torch"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["torch"])
        from torch import compile
        importlib.util.find_spec("torch._dynamo")
    """
    job = """
        import torch
        print(sitecustomize.OWNER, compile is torch.compile, flush=True)
        compile(lambda x: x.sin(), backend="aot_eager")(torch.ones(2))
        for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
            signal.signal(number, lambda *_: print("heard", flush=True))
            for process in psutil.process_iter(["cmdline"]):
                words = " ".join(process.info["cmdline"] or ())
                if process.pid == os.getpid() or ("capturing.sentinel" in words and os.getcwd() in words):
                    process.send_signal(number)
                    print("sent", flush=True)
        compile(lambda x: torch.erf(x), backend=backend)(torch.ones(3))
    """
    dying = replacing("torch.erf", "return __import__('ctypes').string_at(0)")
    (tmp_path / "train.py").write_text("\n".join(map(textwrap.dedent, (imports, "import torch", dying, job))))
    done = wrapped(tmp_path, "train.py", PYTHONPATH=str(tmp_path / "own"))
    assert done.returncode == -signal.SIGSEGV, done.stderr
    assert ("the user True" in done.stdout, done.stdout.count("sent"), done.stdout.count("heard")) == (True, 10, 5)
    assert [item["trigger"] for item in sightings(tmp_path / "torchrepro-captures")] == ["death"]


def test_the_command_has_the_signals_that_it_has_unwatched(tmp_path):
    command = ["sh", "-c", "grep -E '^Sig(Blk|Ign)' /proc/self/status; kill -PIPE $$"]
    plain, done = run(tmp_path, *command), wrapped(tmp_path, "--", *command)
    assert (done.returncode, done.stdout) == (-signal.SIGPIPE, plain.stdout)


def test_it_is_loud_if_the_command_shuts_it_out(tmp_path):
    (tmp_path / "torch.py").touch()
    done = wrapped(tmp_path, "--", "env", "PYTHONPATH=.", sys.executable, "-c", "import torch")
    assert (done.returncode, "WARNING: nothing was watched" in done.stderr) == (0, True)


def test_a_process_that_compiles_nothing_loads_no_compiler_and_writes_nothing(tmp_path):
    done = wrapped(tmp_path, "--", sys.executable, "-c", "import sys, torch; print('torch._dynamo' in sys.modules)")
    assert (done.stdout, done.stderr, list(tmp_path.iterdir())) == ("False\n", "", [])


@pytest.mark.slow
def test_captures_are_sent_only_when_asked_and_a_silent_service_stalls_nothing(tmp_path, deployment):
    (tmp_path / "train.py").write_text(WRONG_AT_SEVEN + LOOP)
    script = textwrap.dedent("""
        import os, runpy, torch, torchrepro
        for name, submit in [("kept", False), ("sent", True), ("stuck", True)]:
            os.environ["TORCHREPRO_URL"] = os.environ["SILENT" if name == "stuck" else "REAL"]
            with torchrepro.watch(name, submit=submit):
                torch.compiler.reset()
                runpy.run_path("train.py")
    """)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        done = run(
            tmp_path,
            sys.executable,
            "-c",
            script,
            REAL=deployment.url,
            SILENT=address,
            TORCHREPRO_TOKEN=deployment.token,
            no_proxy="127.0.0.1",
        )
        assert done.returncode == 0, done.stderr
        assert not (tmp_path / "stuck" / "sent.log").exists()
    eventually(lambda: all((tmp_path / name / "sent.log").exists() for name in ("sent", "stuck")))
    [job] = deployment.client.get("/api/v1/jobs").json()["items"]
    assert job["id"] in (tmp_path / "sent" / "sent.log").read_text()
    assert "could not be sent" in (tmp_path / "stuck" / "sent.log").read_text()
    assert len(sightings(tmp_path / "kept")) == 1


@pytest.mark.slow
def test_pytest_keeps_the_capture_of_the_test_that_compilation_fails(tmp_path):
    (tmp_path / "suite").mkdir()
    (tmp_path / "suite" / "test_it.py").write_text(
        WRONG_AT_SEVEN
        + textwrap.dedent("""
        import pytest
        fn = torch.compile(lambda x: torch.erf(x), backend=backend)

        def test_that_never_looks():
            fn(torch.full((3,), 7.0))

        @pytest.mark.parametrize("value", [1.0, 7.0])
        def test_that_compares(value):
            torch.testing.assert_close(fn(torch.full((3,), value)), torch.full((3,), value).erf())

        def test_that_is_just_wrong():
            assert fn(torch.ones(3)).sum() == 0
        """)
    )
    done = run(tmp_path, sys.executable, "-m", "pytest", "-q", "--torchrepro", "suite")
    aside, capture = sorted((tmp_path / "torchrepro-captures").glob("*.zip"))
    assert f"test_that_never_looks did not fail, though compiled code departed from eager: {aside}" in done.stdout
    assert (done.returncode, "2 failed, 2 passed" in done.stdout) == (1, True)
    assert f"test_that_compares[7.0]: {capture}" in done.stdout
    assert "test_that_is_just_wrong: no new fault" in done.stdout


def test_without_its_flag_the_plugin_does_nothing(tmp_path):
    (tmp_path / "test_it.py").write_text("import sys\ndef test_it():\n    assert 'torch' not in sys.modules")
    done = run(tmp_path, sys.executable, "-m", "pytest", "-q")
    assert (done.returncode, "torchrepro" in done.stdout) == (0, False)


@pytest.mark.slow
def test_the_magic_in_a_real_kernel(tmp_path):
    from jupyter_client.manager import start_new_kernel

    manager, kernel = start_new_kernel(cwd=tmp_path)

    def cell(code):
        texts = []
        kernel.execute_interactive(
            code, timeout=120, output_hook=lambda message: texts.append(message["content"].get("text", ""))
        )
        return "".join(texts)

    folder = tmp_path / "torchrepro-captures"
    try:
        cell("import torch\ndef gate(x):\n    return -x if x.sum() > 0 else x")
        cell("torch.compile(gate, fullgraph=True, backend='eager')(torch.ones(2))")
        cell("%load_ext torchrepro_watch")
        assert str(folder / "error-") in cell("%torchrepro")
        assert "def gate(x)" in json.dumps(sightings(folder)[0]["lift"])
        assert "Captured in" in cell(WRONG_AT_SEVEN + LOOP)
        assert str(folder / "mismatch-") in cell("%torchrepro")
        cell("torch.compile(torch.sin, backend='aot_eager')(torch.ones(2))")
        assert str(folder / "saved-") in cell("%torchrepro the plot looks odd")
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.mark.slow
def test_the_small_wheel_needs_nothing_of_torchrepro_and_no_newer_python(tmp_path):
    built = run(tmp_path, sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", ".", ROOT / "watch")
    assert built.returncode == 0, built.stderr
    [path] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(path) as wheel:
        wheel.extractall(tmp_path / "site")
        of_the_engine = {name.split("/")[1] for name in wheel.namelist() if not name.startswith("torchrepro_watch")}
        assert of_the_engine == {"__init__.py", "judge", "probe", "wire"}
        assert b"Requires-Dist" not in wheel.read(next(name for name in wheel.namelist() if name.endswith("METADATA")))
    for file in (tmp_path / "site").rglob("*.py"):
        ast.parse(file.read_bytes(), feature_version=(3, 10))
    barred = "import sys\nsys.modules.update(dict.fromkeys(['torchrepro', 'pydantic', 'psutil']))\n"
    (tmp_path / "train.py").write_text(barred + (Path(__file__).parent / "scripts/asks_for_torch_first.py").read_text())
    done = wrapped(tmp_path, "train.py", PYTHONPATH=str(tmp_path / "site"))
    assert len(sightings(tmp_path / "torchrepro-captures")) == 1, done.stderr


def test_torchrepro_exports_the_watch():
    assert torchrepro.watch is torchrepro_watch.watch
