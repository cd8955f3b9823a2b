"""The watch inside a run, and the engine on what it captures. Most runs are forks of the warm parent."""

import json
import time
import zipfile

import pytest

from tests.engine.scripts import SOUND, TWO_FAULTS, replacing
from tests.engine.watching import manifest, watched

__all__ = ["watched"]

NAN_AT_SEVEN = replacing("torch.erf", "return torch.where(args[0] == 7, torch.nan, args[0].erf())")
WRONG_AT_NINE_ROWS = replacing("torch.erf", "return args[0].erf() + (len(args[0]) == 9)")
DROPOUT = """
torch.manual_seed(1)
net = torch.nn.Sequential(
    torch.nn.Linear(8, 16), torch.nn.BatchNorm1d(16), torch.nn.GELU(), torch.nn.Dropout(0.2), torch.nn.Linear(16, 2)
)
fast, optimiser = torch.compile(net, backend=BACKEND), torch.optim.AdamW(net.parameters())
for step in range(STEPS):
    x = torch.randn(4 + step % 3, 8)
    LOSS.backward()
    if step % 2:
        optimiser.step()
        optimiser.zero_grad()
state = [*net.state_dict().values(), torch.get_rng_state()]
print("state", hash(tuple(value for part in state for value in part.flatten().tolist())))
print("graphs", torch._dynamo.utils.counters["stats"]["unique_graphs"])
"""


def only(engine):
    [path] = engine.captures() or [pytest.fail(engine.last.output)]
    return path


def solved(engine):
    report = engine.run(only(engine))
    assert report.repro and report.repro.verified, report.summary
    return report


def test_a_fresh_nan_is_captured_once_with_the_inputs_from_before_the_call(engine, watched):
    output = watched(
        NAN_AT_SEVEN,
        """
        @torch.compile(backend=backend)
        def fn(total):
            total += 1
            return torch.erf(total).sum()

        total = torch.zeros(3)
        for step in range(30):
            fn(total if step < 10 else total.fill_(6))
        """,
        options=", overhead=0",
    )
    assert manifest(only(engine))["sighting"]["call"] == 7
    assert "It holds 1 graph(s) with 3 ops, 1 of your tensors" in output
    report = solved(engine)
    assert (report.verdict, report.accuracy.call, report.location.file) == ("accuracy", 7, "repro.py")
    assert "erf" in engine.script.splitlines()[report.location.line - 1]


def test_a_nan_or_an_error_that_eager_gives_too_is_no_fault(engine, watched):
    output = watched("""
        fn = torch.compile(lambda x, i: (x.log(), x[i]), backend="aot_eager")
        for step in range(20):
            fn(torch.tensor([1.0, 4.0 - step]), torch.tensor([0]))
        wrong = torch.compile(lambda x: x @ x, backend="aot_eager")
        for call in (lambda: fn(torch.ones(2), torch.tensor([5])), lambda: wrong(torch.ones(2, 3))):
            try:
                call()
            except Exception as error:
                print("raised")
    """)
    assert (engine.captures(), output.count("raised")) == ([], 2)
    assert "Those checks found nothing. Not checked: some non-finite results" in output
    assert "IndexError" not in output


def test_a_new_size_of_a_dynamic_graph_is_checked(engine, watched):
    rows = "for rows in [4, 5, 6] * 20 + [9]:\n    fn(torch.ones(rows))"
    watched(
        WRONG_AT_NINE_ROWS, "fn = torch.compile(lambda x: torch.erf(x), backend=backend)", rows, options=", overhead=0"
    )
    sighting = manifest(only(engine))["sighting"]
    assert (sighting["call"], sighting["difference"]["aspect"]) == (61, "value")


def test_a_late_wrong_gradient_is_caught_before_the_optimiser_steps(engine, watched):
    watched(
        replacing("torch.erf", "return args[0].erf() + 0 * (args[0] - 7).abs().sqrt()"),
        """
        weight = torch.nn.Parameter(torch.zeros(3))
        fn = torch.compile(lambda x: torch.erf(weight + x).sum(), backend=backend)
        for step in range(20):
            fn(torch.full((3,), float(step))).backward()
            weight.data += 0 * weight.grad
        """,
        options=", overhead=0",
    )
    report = solved(engine)
    assert (report.accuracy.aspect, report.accuracy.call) == ("gradient", 8)


@pytest.mark.parametrize(
    ("wrong", "use"),
    [
        ("args[0].erf() + (args[0] > 22)", ""),
        ("args[0].erf() + (args[0] > 22) * (args[0] - args[0].detach())", ".backward()"),
    ],
    ids=["value", "gradient"],
)
def test_a_lasting_fault_stops_the_run_within_every_calls(engine, watched, wrong, use):
    output = watched(
        replacing("torch.erf", f"return {wrong}"),
        f"""
        fn = torch.compile(lambda x: torch.erf(x).sum(), backend=backend)
        try:
            for step in range(100):
                fn(torch.full((3,), float(step), requires_grad={bool(use)})){use}
        except RuntimeError as error:
            print("stopped in", step, error)
        """,
        options=", overhead=0, every=10, stop=True",
    )
    assert "stopped in 30 torchrepro stops the run, as it was asked to. In call 31, " in output
    assert manifest(only(engine))["sighting"]["call"] == 31


def test_a_sample_finds_what_is_neither_new_nor_infinite(engine, watched):
    wrong = replacing("torch.erf", "return args[0].erf() + (args[0] > 50)")
    loop = "for step in range(10**5):\n    fn(torch.full((3,), float(step)))\n    if watch.captures: break"
    watched(wrong, "fn = torch.compile(lambda x: torch.erf(x), backend=backend)", loop)
    assert manifest(only(engine))["sighting"]["call"] > 51


@pytest.mark.parametrize(
    ("backend", "steps", "loss"),
    [
        ("inductor", 200, "fast(x).square().mean()"),
        ("aot_eager", 8, "torch.utils.checkpoint.checkpoint(fast, x.requires_grad_(), use_reentrant=False).sum()"),
        ("aot_eager", 8, "torch.utils.checkpoint.checkpoint(fast, x.requires_grad_(), use_reentrant=True).sum()"),
        ("aot_eager", 8, "torch.autocast('cpu')(fast)(x).float().sum()"),
    ],
    ids=["dropout", "checkpoint", "reentrant checkpoint", "autocast"],
)
def test_weights_random_streams_and_compilations_are_the_same_bit_for_bit(
    engine, watched, compiler, backend, steps, loss
):
    script = DROPOUT.replace("BACKEND", repr(backend)).replace("STEPS", str(steps)).replace("LOSS", loss)
    engine.interpreter.warm(backend)
    without, output = watched(script, is_on=False), watched(script, options=", overhead=1")
    told = [[line for line in text.splitlines() if line.startswith(("state", "graphs"))] for text in (without, output)]
    assert len(told[0]) == 2
    assert told[0] == told[1]
    assert engine.captures() == []
    assert f"and {steps} in gradients too" in output
    assert "torchrepro: warning" not in output


def test_a_backends_crash_is_captured_and_still_raised(engine, watched):
    output = watched(TWO_FAULTS, "torch.compile(lambda x: x.sin().cumsum(0).cos(), backend=backend)(torch.ones(3))")
    assert engine.last.failed
    assert "BackendCompilerFailed" in output
    report = solved(engine)
    assert (report.verdict, report.repro.ops, report.error.type) == ("crash", 1, "ValueError")


def test_an_error_of_dynamos_comes_with_the_python_that_it_was_tracing(engine, watched):
    watched("""
        class Gate(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.layer, self.limit, self.secret = torch.nn.Linear(4, 4), 3, "hunter2"

            def flipped(self, x):
                return -x if x.sum() > self.limit else x

            def forward(self, x):
                return self.flipped(self.layer(x))

        torch.compile(Gate(), fullgraph=True, backend="eager")(torch.ones(4))
    """)
    assert "hunter2" not in json.dumps(manifest(only(engine)))
    report = solved(engine)
    assert (report.stage, report.blame, report.repro.route) == ("dynamo", "limitation", "source")


def test_a_crash_in_the_backward_pass_is_captured(engine, watched):
    watched("""
        from functorch.compile import make_boxed_func
        from torch._dynamo.backends.common import aot_autograd

        def refuse(graph, inputs):
            raise ValueError("no backward")

        backend = aot_autograd(fw_compiler=lambda graph, inputs: make_boxed_func(graph.forward), bw_compiler=refuse)
        torch.compile(lambda x: x.sin(), backend=backend)(torch.ones(3, requires_grad=True)).sum().backward()
    """)
    sighting = manifest(only(engine))["sighting"]
    assert (sighting["backward"], sighting["error"]["message"]) == (True, "no backward")


def test_a_recompile_storm_is_captured_with_its_calls(engine, watched):
    watched("""
        fn = torch.compile(lambda x, name: x + len(name), backend="eager")
        for step in range(30):
            fn(torch.ones(2), f"batch {step}")
    """)
    assert solved(engine).verdict == "recompile"


def test_a_process_that_dies_leaves_the_graph_that_was_in_flight(engine, watched):
    dying = replacing("torch.erf", "return __import__('ctypes').string_at(0)")
    watched("import faulthandler", dying, "torch.compile(lambda x: torch.erf(x.sin()), backend=backend)(torch.ones(3))")
    deadline = time.monotonic() + 30
    while not engine.captures() and time.monotonic() < deadline:
        time.sleep(0.05)
    report = engine.run(only(engine))
    assert (report.verdict, report.error.type, report.repro.ops) == ("crash", "SIGSEGV", 1)


def test_save_captures_the_latest_calls_and_can_leave_out_their_values(engine, watched):
    script = "torch.compile(lambda x: x.sin(), backend=backend)(torch.tensor([0.123456]))\nwatch.save('loss spiked')"
    output = watched(SOUND, script, options=", values=False")
    assert zipfile.ZipFile(only(engine)).namelist() == ["torchrepro-capture.json"]
    assert "1234" not in json.dumps(manifest(only(engine))["finding"]["graphs"][0]["calls"][0][0]["low"])
    assert "none of your tensors" in output
    report = engine.run(only(engine))
    assert (report.verdict, "loss spiked" in report.summary) == ("inconclusive", True)


@pytest.mark.parametrize(
    "breakage",
    [
        "capturing.shelf.store = lambda *_: open('/dev/full', 'wb', 0).write(b'x')",
        "checking.runner.Scan = None",
    ],
    ids=["full disk", "own error"],
)
def test_trouble_of_its_own_gives_one_warning_and_the_run_goes_on(engine, watched, breakage):
    loop = """
        for op in (torch.sin, torch.cos):
            fn = torch.compile(lambda x: op(torch.erf(x)), backend=backend)
            print("result", [fn(torch.full((9,), 1.0)).shape for _ in range(3)][-1])
    """
    output = watched(
        WRONG_AT_NINE_ROWS if "store" in breakage else SOUND,
        f"from torchrepro_watch import capturing, checking\n{breakage}",
        loop,
    )
    assert (engine.last.passed, output.count("result"), output.count("torchrepro: warning")) == (True, 2, 1)
    assert "error(s) of the watch's own" in output


def test_it_lets_go_of_a_model_that_the_script_deletes(engine, watched):
    output = watched("""
        import gc, weakref
        net = torch.nn.Linear(4, 4)
        torch.compile(lambda net, x: net(x).sum(), backend="aot_eager")(net, torch.ones(4)).backward()
        weight = weakref.ref(net.weight)
        del net
        gc.collect()
        print("freed", weight() is None)
    """)
    assert "freed True" in output


def test_a_capture_from_a_gpu_is_mapped_to_the_cpu_and_labelled(engine, watched):
    watched(WRONG_AT_NINE_ROWS, "torch.compile(lambda x: torch.erf(x), backend=backend)(torch.ones(9))")
    if engine.interpreter.facts.cuda:
        pytest.skip("needs a runtime with no GPU")
    with zipfile.ZipFile(only(engine)) as old, zipfile.ZipFile(moved := engine.folder / "gpu.zip", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'"device": "cpu"', b'"device": "cuda"'))
    report = engine.run(moved)
    assert (report.repro.verified, report.environment.mapped_from_cuda) == (True, True)


@pytest.mark.parametrize("is_reset", [False, True])
def test_it_owns_up_to_graphs_from_before_it_began_unless_they_were_reset(watched, tmp_path, is_reset):
    output = watched(
        "torch.compile(lambda x: x + 1, backend='eager')(torch.ones(2))",
        "torch.compiler.reset()" * is_reset,
        f"torchrepro_watch.watch({str(tmp_path)!r}).stop()",
        is_on=False,
    )
    assert "torchrepro" in output
    assert ("from before the watch began" in output) != is_reset
