"""What people have in hand besides a plain script, and the hints for scripts in which nothing compiles."""

import re
import subprocess
import textwrap

import pytest

from tests.engine.conftest import PYTHON
from tests.engine.scripts import replacing
from tests.intake.inputs import notebook, write

WRONG = "import torch\n" + textwrap.dedent(replacing("torch.erf", "return args[0].erf() + 1"))
WRONG += "\ndef chance(x):\n    return torch.erf(x.cos())\n"
EAGER = 'import torch\nf = torch.compile(lambda x: x.sin() + 1, backend="eager")\n'


def test_a_failing_test_is_found_unaided_and_solved(engine):
    test = """
        import torch
        from hazard import backend, chance

        def test_matches():
            x = torch.ones(4)
            torch.testing.assert_close(torch.compile(chance, backend=backend)(x), chance(x))
    """
    files = {"hazard.py": WRONG, "tests/test_hazard.py": textwrap.dedent(test), "conftest.py": ""}
    report = engine.run(write(engine.folder / "suite", files))
    assert (report.verdict, report.repro.verified, report.location.file) == ("accuracy", True, "hazard.py")
    assert "pytest" not in engine.repro


def test_a_launcher_is_solved_with_its_variables_and_arguments(engine):
    train = "import os, sys\ntorch.compile(chance, backend=backend)(torch.ones(int(sys.argv[1]), int(os.environ['N'])))"
    files = {"train.py": WRONG + train, "launch.sh": 'set -e\nexport N=2 PYTHONPATH=.\nsrun -n1 python train.py "$1"'}
    report = engine.run(write(engine.folder / "launcher", files), entry="bash launch.sh 3")
    assert (report.verdict, report.repro.verified, report.location.file) == ("accuracy", True, "train.py")


def test_a_post_is_solved_and_its_lines_are_the_posts(engine):
    call = "torch.compile(chance, backend=backend)(torch.ones(3))"
    post = f"It is wrong.\n\n```python\n{WRONG}```\n\nSo:\n\n```py\n{call}\n```\n\nPyTorch version: 2.3.0\n"
    report = engine.run(write(engine.folder, {"post.md": post}) / "post.md")
    assert (report.verdict, report.repro.verified) == ("accuracy", True)
    assert post.split("\n")[report.location.line - 1].strip() == "return torch.erf(x.cos())"
    assert any("torch 2.3.0" in note for note in report.notes)


@pytest.mark.parametrize(
    ("code", "hint", "line"),
    [
        ("import torch\n\ndef run(x):\n    return torch.compile(torch.sin)(x)", "`run`, which compiles, is never", 3),
        (f"{EAGER}import sys\nsys.exit(0)\nf(torch.ones(4))", "exits there, before its first compiled call", 4),
    ],
)
def test_a_script_that_never_reaches_its_compiled_call_is_told_why(engine, code, hint, line):
    report = engine.diagnose(code)
    assert (report.verdict, hint in report.summary, report.location.line) == ("not_compiled", True, line)


def test_an_idle_child_is_not_waited_for(engine):
    child = "import multiprocessing, time\nmultiprocessing.Process(target=time.sleep, args=(9999,)).start()\n"
    report = engine.diagnose(f"{EAGER}{child}f(torch.ones(4))")
    assert (report.verdict, engine.observer.progress.left > 1000) == ("healthy", True)
    assert any("idle child" in note for note in report.notes)


def test_a_script_that_outgrows_the_worker_is_told_the_limit_and_its_setting(engine):
    grow = "f(torch.ones(4))\nkeep = [torch.ones(2_500_000) for _ in range(300)]\n__import__('time').sleep(20)"
    report = engine.diagnose(EAGER + grow, memory=1500 * 2**20)
    assert report.verdict == "needs_environment"
    assert "1,500 MiB" in report.summary
    assert "TORCHREPRO_SANDBOX_MEMORY" in report.summary


def test_a_notebook_with_automagics_is_healthy(engine):
    cells = notebook("ls", "pwd", "ls -la data/", "cd ..", EAGER, "print(f(torch.zeros(2)))")
    assert engine.diagnose(write(engine.folder, {"study.ipynb": cells}) / "study.ipynb").verdict == "healthy"


TRACED = """
import torch
import torch._inductor.config

def fn(x, index, scale):
    return (layer(x)[index].sin() * scale).relu().cos()

def broken(x):
    print(x)

layer = torch.nn.Linear(4, 6)
storm = torch.compile(lambda x, name: x + len(name), backend="eager")
for name in ("a", "bb"):
    storm(torch.ones(2), name)
try:
    torch.compile(broken, fullgraph=True)(torch.ones(1))
except Exception:
    torch._inductor.config.cpp.inject_relu_bug_TESTING_ONLY = "compile_error"
    torch.compile(fn, dynamic=True)(torch.randn(4, 5).t(), torch.tensor([0, 2]), 0.5)
"""


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    """The lines of a real log: a recompilation, an error with no graph, and last a failed build."""
    folder = tmp_path_factory.mktemp("traced")
    (folder / "train.py").write_text(TRACED)
    env = {"TORCH_TRACE": str(folder), "TORCHINDUCTOR_VEC_ISA_OK": "1"}
    subprocess.run(["env", *(f"{k}={v}" for k, v in env.items()), PYTHON, "train.py"], cwd=folder, check=False)
    return next(folder.glob("*.log")).read_text()


def _before_frame(trace, number):
    return trace[: trace.rindex("\n", 0, trace.index(f'"frame_id": {number}')) + 1]


def test_a_crash_is_solved_from_its_trace_alone(engine, compiler, trace):
    engine.stop_when(lambda best: best.ops == 1)
    report = engine.run(write(engine.folder / "logs", {"rank_0.log": trace.replace("\n", "\r\n")}))
    assert (report.verdict, report.repro.verified, report.repro.ops) == ("crash", True, 1)
    assert ("relu" in engine.repro, "This is the fault that the log shows." in report.notes) == (True, True)


@pytest.mark.parametrize(
    ("frames", "shown"), [(2, "Compiling `broken` failed at train.py, line 9"), (1, "was recompiled 1 time(s)")]
)
def test_a_trace_that_gives_no_repro_says_what_it_shows_and_what_to_send(engine, compiler, trace, frames, shown):
    report = engine.diagnose(write(engine.folder, {"trace.txt": _before_frame(trace, frames)}) / "trace.txt")
    assert (report.verdict, shown in report.summary, "Send the script" in report.summary) == (
        "inconclusive",
        True,
        True,
    )


def test_a_rebuilt_graph_that_fails_in_another_way_is_not_the_traces_fault(engine, compiler, trace):
    other = re.sub(
        r'"fail_reason": "(?:[^"\\]|\\.)*"', '"fail_reason": "ValueError: the moon is in the wrong phase"', trace
    )
    report = engine.diagnose(write(engine.folder, {"trace.txt": other}) / "trace.txt")
    assert (report.verdict, "the wrong phase" in report.summary) == ("inconclusive", True)


def test_of_several_errors_the_one_in_the_log_is_followed(engine):
    source = """
        import contextlib, torch

        for message in ("the first thing broke", "quite another matter came up"):
            def backend(graph, inputs):
                raise ValueError(message)

            torch._dynamo.reset()
            with contextlib.suppress(Exception):
                torch.compile(lambda x: x.sin(), backend=backend)(torch.ones(2))
    """
    assert "another matter" in engine.diagnose(source, log="ValueError: quite another matter came up").error.message
