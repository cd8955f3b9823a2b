"""Each way in which verification refuses a file."""

import threading

import pytest

from torchrepro_minify.contract.options import JobOptions
from torchrepro_minify.contract.report import Report
from torchrepro_minify.frontends import FRONTENDS
from torchrepro_minify.pipeline.case import Case
from torchrepro_minify.pipeline.routes.choice import proven
from torchrepro_minify.pipeline.routes.reduced import Draft, Reduced
from torchrepro_minify.pipeline.verify import verify
from torchrepro_minify.runtime.progress import Progress
from torchrepro_minify.search.prober import Evidence
from torchrepro_minify.symptoms.accuracy.failure import WrongResult
from torchrepro_minify.symptoms.crash.failure import Crash
from torchrepro_minify.symptoms.crash.signature import Signature
from torchrepro_minify.symptoms.finding import Finding
from torchrepro_minify.symptoms.hang import Stall
from torchrepro_minify.symptoms.slow import Slowness

ON = "import os\non = 'TORCHDYNAMO_DISABLE' not in os.environ\n"
KEY = Crash(signature=Signature("KeyError", (), ("learning_rate",)))
RAISES = "if on:\n    {}['learning_rate']\n"
SLEEPS = "import faulthandler, time\nfaulthandler.dump_traceback_later(0.2, exit=True)\ntime.sleep(on)\n"
VALUE = WrongResult(channel="value")


@pytest.fixture
def proof(engine):
    engine.interpreter.work = engine.folder
    engine.interpreter.progress = Progress(100, lambda event: None, threading.Event())
    return lambda text, failure, *more: verify(engine.interpreter, ON + text, failure, FRONTENDS["compile"], *more)


def test_the_processors_tests_are_not_loaded_again(engine, proof, compiler, torch_with_these_bugs):
    engine.interpreter.warm("inductor")
    asks = "if on:\n    from torch._inductor import cpu_vec_isa as isa\n    isa.VecISA._avx_py_load = 'exit(1)'\n"
    assert proof(f"{asks}    assert isa.pick_vec_isa()\n{RAISES}", KEY).verified


@pytest.mark.parametrize(("text", "failure"), [(RAISES, KEY), (SLEEPS, Stall()), ("assert not on", VALUE)])
def test_the_same_failure_verifies(proof, text, failure):
    assert proof(text, failure).verified


@pytest.mark.parametrize(
    ("text", "failure", "caveat"),
    [
        ("pass", KEY, "passed in a fresh interpreter"),
        (RAISES.replace("learning_rate", "buf12"), KEY, "another way"),
        ("print('KeyError: learning_rate')\nassert not on", KEY, "another way"),
        ("{}['learning_rate']", KEY, "does not pass there with TORCHDYNAMO_DISABLE=1"),
        (SLEEPS, Stall(stuck_in=("_inductor/scheduler.py:fuse_nodes",)), "another way"),
        ("print('Timeout (0:00:15)!')\nassert not on", Stall(), "another way"),
        ("def fn():\n    assert not on\nfn()", VALUE, "another way"),
        ("assert not on, \"The values for attribute 'dtype' do not match\"", VALUE, "another way"),
        ("assert not on", Slowness(), "another way"),
    ],
)
def test_anything_else_is_refused(proof, text, failure, caveat):
    assert caveat in proof(text, failure).caveat


def test_a_file_that_fails_without_a_margin_is_refused(proof):
    assert proof(SLEEPS, Stall(), lambda: True).verified
    assert "could pass on a faster machine" in proof(SLEEPS, Stall(), lambda: False).caveat


def test_the_collector_works_while_a_repro_runs_and_stays_off_if_the_repro_says_so(proof):
    text = "import gc, torch\nassert gc.isenabled()\ngc.disable()\nimport torch._dynamo\nassert not gc.isenabled()\n"
    assert proof(text + RAISES, KEY).verified


@pytest.mark.parametrize("read", ["open({folder!r} + '/rows.csv')", "os.stat({path!r})"])
def test_a_file_that_needs_a_path_of_this_machine_is_refused(proof, tmp_path_factory, read):
    (path := tmp_path_factory.mktemp("data") / "rows.csv").write_text("1")
    text = read.format(folder=str(path.parent), path=str(path))
    assert "rows.csv" in proof(f"{text}\n{RAISES}", KEY).caveat


def _proven(engine, *texts):
    case = Case(Finding(Report(verdict="crash", summary="")), JobOptions(), engine.interpreter, None, list, {}, [])
    return proven(case, Reduced("source", KEY, [Draft(ON + text, Evidence()) for text in texts], finished=True))


def test_an_earlier_candidate_is_the_answer_when_the_smallest_does_not_verify(engine, proof):
    outcome = _proven(engine, "pass", RAISES)
    assert outcome.proof.verified
    assert "learning_rate" in outcome.text


def test_a_repro_imports_the_part_of_torch_that_only_the_warm_parent_had_loaded(engine, proof):
    outcome = _proven(engine, "import torch\ntorch.nn.attention.flex_attention.noop_mask\n" + RAISES)
    assert outcome.proof.verified
    assert "import torch.nn.attention.flex_attention\n" in outcome.text
