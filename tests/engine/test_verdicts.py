"""Observing and diagnosing real runs, without reducing."""

import pytest

from tests.engine.scripts import SOUND, replacing, training
from torchrepro_minify.judge.errors import kinds_in
from torchrepro_minify.runtime import watch
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.symptoms.timings import timings

CALL = "import torch\n\n@torch.compile(backend='eager')\ndef fn(x):\n    return x.sin()\n\n"


def test_a_wrong_result_is_found_in_a_late_call(engine):
    late = replacing("torch.erf", "return args[0].erf() + (step == 17) * 0.01")
    report = engine.diagnose(training(late, steps=20))
    assert report.accuracy.call == 18
    assert report.accuracy.error > 1000 * report.accuracy.noise > 0


def test_a_wrong_result_is_found_beside_dropout(engine):
    source = training(replacing("torch.erf", "return args[0].tanh()"))
    report = engine.diagnose(source.replace("h.relu()", "torch.nn.functional.dropout(h)"))
    assert report.verdict == "accuracy"


def test_a_wrong_result_wins_over_the_error_that_it_causes(engine):
    source = training(replacing("torch.erf", "return args[0] * float('nan')")) + "    int(loss.item())\n"
    assert engine.diagnose(source).verdict == "accuracy"


def test_a_stale_guard_is_dynamos_fault(engine):
    report = engine.diagnose("""
        import torch
        scale = [1.0]

        @torch.compiler.assume_constant_result
        def current():
            return scale[0]

        fn = torch.compile(lambda x: x * current(), backend="eager")
        for step in range(3):
            y = fn(torch.ones(3))
            scale[0] += 1
    """)
    assert (report.verdict, report.accuracy.call, report.location.line) == ("accuracy", 2, 10)


def test_a_healthy_script_says_what_was_checked(engine):
    report = engine.diagnose(training(SOUND, steps=8))
    assert report.verdict == "healthy"
    assert (report.checked.calls, report.checked.compared, report.checked.cut_short) == (8, 8, False)
    assert report.timings[0].warm_up_seconds > report.timings[0].compiled_ms / 1000


def test_a_buffer_that_is_only_partly_written_raises_no_alarm(engine):
    report = engine.diagnose("""
        import torch

        @torch.compile(backend="aot_eager")
        def prefill(x):
            cache = x.new_empty(4, 12, 16)
            cache[:, :5] = x.tanh()
            return cache

        for step in range(6):
            [torch.randn(4, 12, 16) * 1e6 for _ in range(3)]
            prefill(torch.randn(4, 5, 16))
    """)
    assert report.verdict == "healthy"


def test_a_clock_and_unseeded_data_raise_no_alarm(engine):
    report = engine.diagnose("""
        import os, time, torch
        state = {"started": 0.0}

        @torch.compile(backend="eager")
        def fn(x, now):
            state["started"] = now
            return x * (now % 1)

        fn(torch.ones(3), time.time())
        fn(torch.tensor(list(os.urandom(3))).float(), 0.5)
    """)
    assert report.verdict == "healthy"


def test_a_loop_that_never_ends_is_inconclusive_and_says_how_far_it_got(engine):
    engine._start("", {})
    engine.interpreter.warm("eager")  # Or importing torch would spend the budget.
    report = engine.diagnose(CALL + "while True:\n    fn(torch.ones(3))", budget=10)
    assert (report.verdict, report.checked.cut_short) == ("inconclusive", True)
    assert f"after call {report.checked.calls}" in report.summary
    assert f"the option `budget={report.shortfall.budget:.0f}`" in report.summary
    assert (report.shortfall.is_open_ended, report.shortfall.budget > 10) == (True, True)


def test_a_script_that_never_gets_to_a_call_is_inconclusive(engine):
    report = engine.diagnose(CALL + "import time\ntime.sleep(99)", budget=2)
    assert (report.verdict, report.shortfall.is_open_ended) == ("inconclusive", True)
    assert "had not reached a compiled call" in report.summary


def test_an_error_that_the_script_catches_is_still_a_crash(engine):
    report = engine.diagnose("""
        import torch
        try:
            torch.compile(lambda x: x + 1, backend=lambda graph, inputs: 1 / 0)(torch.ones(3))
        except Exception as error:
            print(error)
    """)
    assert (report.verdict, report.error.type, report.location.line) == ("crash", "ZeroDivisionError", 3)


def test_a_signal_in_a_spawned_child_is_a_crash(engine):
    report = engine.diagnose("""
        import os, signal, torch

        def work(rank):
            backend = lambda graph, inputs: lambda *args: os.kill(os.getpid(), signal.SIGFPE)
            torch.compile(lambda x: x + 1, backend=backend)(torch.ones(3))

        if __name__ == "__main__":
            torch.multiprocessing.start_processes(work, start_method="fork")
    """)
    assert (report.verdict, report.error.signal) == ("crash", 8)


def test_tripping_over_the_wrapper_is_usage(engine):
    report = engine.diagnose("""
        import torch
        model = torch.compile(torch.nn.Linear(2, 2), backend="eager")
        model(torch.ones(2))
        torch.nn.Linear(2, 2).load_state_dict(model.state_dict())
    """)
    assert (report.verdict, report.blame) == ("crash", "usage")


def test_a_checkpoint_of_a_compiled_model_is_explained(engine):
    report = engine.diagnose("import torch\ntorch.nn.Linear(1, 1).load_state_dict({'_orig_mod.bias': torch.ones(1)})")
    assert report.verdict == "script_error"
    assert "saved from a compiled model" in report.summary
    assert str(engine.folder) not in report.error.traceback
    assert report.excerpts[0].guilty == [2]


def test_a_script_that_fails_only_in_eager_is_not_said_to_fail_both_ways(engine):
    report = engine.diagnose("""
        import torch
        graphs = []
        torch.compile(lambda x: x + 1, backend=lambda graph, _: graphs.append(0) or graph)(torch.ones(3))
        graphs[0]
    """)
    assert report.verdict == "script_error"
    assert "runs to its end" in report.summary


def test_a_timing_from_a_few_calls_is_left_out(engine):
    """The verdict has real timings if a busy machine has made it race the two sides."""
    assert engine.diagnose(CALL + "for _ in range(3):\n    fn(torch.ones(3))").verdict == "healthy"
    assert [(timing.compiled_ms, timing.eager_ms) for timing in timings(Runs(engine.observer, False))] == [(None, None)]


def test_a_script_error_lists_every_undefined_name(engine):
    report = engine.diagnose(CALL + "fn(first)\nprint(second)")
    assert (report.verdict, report.location.line) == ("script_error", 7)
    assert "`first`" in report.summary
    assert "`second`" in report.summary


TWO_PARTS = """
import torch

first = torch.compile(lambda x: {first}, backend="aot_eager")
second = torch.compile(lambda x: x.sum(), backend="aot_eager")
for _ in range(3):
    loss = second(first(torch.rand(3, requires_grad=True)))
    {last}
"""


@pytest.mark.parametrize("first", ["x.tanh().mul_(2)", "torch.special.zeta(x + 2, 1)"])
def test_an_error_that_eagers_backward_pass_meets_too_is_the_scripts_though_compiling_meets_it_first(engine, first):
    report = engine.diagnose(TWO_PARTS.format(first=first, last="loss.backward()"))
    assert (report.verdict, report.location.line) == ("script_error", 7)


def test_that_error_is_a_crash_where_the_script_never_differentiates(engine):
    assert engine.diagnose(TWO_PARTS.format(first="x.tanh().mul_(2)", last="pass")).verdict == "crash"


def test_a_shape_error_inside_compiled_code_is_the_scripts(engine):
    report = engine.diagnose(CALL.replace("x.sin()", "x @ torch.ones(5)") + "fn(torch.ones(3))")
    assert (report.verdict, report.location.line) == ("script_error", 5)


@pytest.mark.parametrize(
    ("line", "missing"),
    [("import absent_one\nimport absent_two", ["absent_one", "absent_two"]), ("open('data/x.csv')", ["data/x.csv"])],
)
def test_what_the_script_lacks_is_named(engine, line, missing):
    report = engine.diagnose(CALL + line)
    assert (report.verdict, report.missing) == ("needs_environment", missing)
    assert "torchrepro capture" in report.summary


@pytest.mark.parametrize(
    ("source", "why"),
    [
        (CALL, "never calls what torch.compile returned"),
        (CALL.replace("backend", "disable=True, backend") + "fn(torch.ones(3))", "switched off"),
        (CALL.replace("eager", "aot_eager") + "torch.func.vmap(torch.func.grad(fn))(torch.ones(3))", "torch.func"),
    ],
)
def test_not_compiled_says_why(engine, source, why):
    report = engine.diagnose(source)
    assert report.verdict == "not_compiled"
    assert why in report.summary


def test_a_cuda_script_on_the_cpu_is_never_healthy(engine):
    report = engine.diagnose(CALL + "fn(torch.ones(3, device='cuda:0').cuda())\ntorch.cuda.synchronize()", device="cpu")
    assert report.verdict == "inconclusive"
    assert report.checked.compared == 1


def test_a_cuda_class_that_this_build_lacks_is_not_the_scripts_error():
    lacking = "AttributeError: module 'torch._C._aoti' has no attribute 'AOTIModelContainerRunnerCuda'"
    assert kinds_in(lacking) == ["no gpu"]
    assert not kinds_in("AttributeError: module 'settings' has no attribute 'useCuda'")


def test_raising_the_recompile_limit_does_not_hide_a_storm(engine):
    report = engine.diagnose("""
        import torch
        torch._dynamo.config.recompile_limit = 1000
        fn = torch.compile(lambda x, name: x + len(name), backend="eager")
        for step in range(500):
            fn(torch.ones(3), f"step{step}")
    """)
    assert (report.verdict, report.recompile.hit_limit) == ("recompile", False)
    assert "name ==" in report.recompile.guard


def test_ordinary_warm_up_is_no_recompile_fault(engine):
    calls = "for n in (2, 3, 4, 1):\n    fn(torch.ones(n))\nwith torch.no_grad():\n    fn(torch.ones(3))"
    assert engine.diagnose(CALL + calls).verdict == "healthy"


@pytest.mark.parametrize(
    ("kind", "body"), [("compilation", "time.sleep(99)"), ("execution", "lambda *_: time.sleep(99)")]
)
def test_a_hang_says_which_kind_it_is(engine, kind, body):
    source = f"import time, torch\ntorch.compile(lambda x: x + 1, backend=lambda *_: {body})(torch.ones(3))"
    report = engine.diagnose(source, patience=2)
    assert (report.verdict, report.hang.kind) == ("hang", kind)


@pytest.mark.parametrize(("ops", "verdict"), [(1, "hang"), (40, "healthy")])
def test_a_compilation_that_ends_is_a_hang_only_out_of_proportion_to_its_graph(engine, monkeypatch, ops, verdict):
    monkeypatch.setattr(watch, "_ALLOWED_SECONDS", 1)
    source = f"""
        import time, torch

        def backend(graph, inputs):
            until = time.process_time() + 4.5
            while time.process_time() < until:
                pass
            return graph.forward

        torch.compile(lambda x: x{" + 1" * ops}, backend=backend)(torch.ones(3))
    """
    assert engine.diagnose(source, patience=12).verdict == verdict


def test_a_call_that_is_long_in_eager_too_is_no_hang(engine):
    source = CALL.replace("return", "__import__('time').sleep(3)\n    return") + "fn(torch.ones(3))"
    assert engine.diagnose(source, patience=2).verdict == "inconclusive"


def test_slow_compiled_code_is_timed_beside_eager(engine):
    report = engine.diagnose(training(replacing("torch.erf", "return sum(range(3_000_000)) * 0 + args[0].erf()")))
    assert report.verdict == "slow"


def test_a_call_that_recompiles_when_it_is_repeated_is_not_slow(engine):
    source = CALL.replace("return x.sin()", "seen.append(len(seen))\n    return x.sin() + len(seen)")
    assert engine.diagnose(source + "seen = []\nfn(torch.ones(3))").verdict == "healthy"


@pytest.mark.parametrize("limit", [None, 2**30])
def test_memory_is_held_against_eagers_and_against_the_limit(engine, limit):
    greedy = "return (torch.ones(2**28 + 2**27), __import__('time').sleep(0.5), args[0].erf())[2]"
    report = engine.diagnose(training(replacing("torch.erf", greedy), steps=1), memory=limit)
    assert report.verdict == "memory"
    assert report.memory.compiled_bytes >= 2**30 > report.memory.eager_bytes


OPTIMISER = """
model = torch.nn.Linear(4, 4)
optimiser = torch.optim.Adam(model.parameters(), foreach=False)
update = torch.compile(optimiser.step, backend=backend)
for step in range(3):
    model(torch.randn(2, 4)).square().sum().backward()
    update()
"""


@pytest.mark.parametrize(
    ("backend", "verdict"), [(SOUND, "healthy"), (replacing("'addcdiv_'", "return args[0].add_(1)"), "accuracy")]
)
def test_a_compiled_optimiser_step_is_compared_on_copies_of_its_parameters(engine, backend, verdict):
    assert engine.diagnose(training(backend).partition("class Net")[0] + OPTIMISER).verdict == verdict


def test_a_numpy_array_among_the_inputs_is_no_fault(engine):
    source = "import numpy, torch\nfn = torch.compile(lambda x, a: x + torch.from_numpy(a), backend='eager')\n"
    assert engine.diagnose(source + "fn(torch.ones(3), numpy.ones(3))").verdict == "healthy"
    assert "could not capture" not in engine.logs["compiled.log"]


def test_torchs_own_questions_about_compiling_do_not_hide_dynamos_faults(engine):
    report = engine.diagnose("""
        import torch
        scale = [1.0]

        @torch.compiler.assume_constant_result
        def current():
            return scale[0]

        fn = torch.compile(lambda x: torch.nn.functional.pad(x, (1, 1)) * current(), backend="eager")
        for step in range(3):
            y = fn(torch.ones(3))
            scale[0] += 1
    """)
    assert report.verdict == "accuracy"


def test_a_script_that_means_to_differ_when_compiled_is_inconclusive(engine):
    source = CALL.replace("x.sin()", "x + (1 if torch.compiler.is_compiling() else 2)")
    report = engine.diagnose(source + "y = fn(torch.ones(3))")
    assert report.verdict == "inconclusive"
    assert "is_compiling" in report.summary
