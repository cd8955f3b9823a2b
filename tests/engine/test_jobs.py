"""Whole jobs, down to a verified repro."""

import json
import re
import shutil
import zipfile

import pytest

from tests.engine.canaries import leaks
from tests.engine.scripts import TWO_FAULTS, TWO_RANKS, replacing, training
from torchrepro_minify.contract.errors import BadInputError
from torchrepro_minify.runtime.watch import Limits
from torchrepro_minify.search.prober import Prober
from torchrepro_minify.wire.plan import Plan
from torchrepro_minify.wire.records import Fatal

INJECTED = """
    import torch
    import torch._inductor.config

    torch._inductor.config.{backend}.inject_relu_bug_TESTING_ONLY = "{fault}"
    torch._dynamo.config.capture_scalar_outputs = True

    @torch.compile
    def fn(x):
        return (x.sin() * 2).relu().cos()

    print(fn(torch.randn(20, 20, device="{device}")))
"""


def test_a_script_with_two_faults_gives_a_repro_of_the_one_that_it_hit(engine):
    report = engine.run(training(TWO_FAULTS), fresh=True)
    assert (report.verdict, report.repro.verified, report.repro.route, report.repro.ops) == ("crash", True, "graph", 1)
    assert "return x.cumsum(-1)" in engine.repro
    assert report.repro.error.message == "cannot scan in a graph of 3 nodes" != report.error.message
    assert engine.repro.splitlines()[0].endswith(report.repro.error.message)
    assert "cumsum" in report.excerpts[0].text.splitlines()[report.location.line - report.excerpts[0].start.line]
    issue = (engine.out / "issue.md").read_text()
    assert str(engine.folder) not in engine.repro + issue
    logs = issue.partition("Error logs")[2]
    assert 'File "repro.py"' in logs
    assert "train.py" not in logs


def test_stopping_gives_the_best_repro_so_far(engine):
    engine.stop_after(0)
    report = engine.run(training(TWO_FAULTS), fresh=True)
    assert report.repro.verified
    assert "recorded(" not in next(event.text for event in engine.events if event.kind == "best")
    assert report.repro.ops > 1
    assert any("stopped early" in note for note in report.notes)


WRONG_DECOMPOSITION = """
import torch._inductor.decomposition as tables
tables.decompositions[torch.ops.aten.erf.default] = lambda x: x.tanh()
tables.fast_random_decomps.cache_clear()
"""


def test_a_fault_that_shows_before_any_kernel_is_shrunk_without_building_them(engine, compiler, monkeypatch):
    monkeypatch.setattr(engine.interpreter, "prelude", WRONG_DECOMPOSITION)
    built = {}
    engine.on_event = lambda event: built.setdefault(event.step, len(list(engine.interpreter.kernels.iterdir())))
    call = "torch.compile(lambda x: torch.erf(x * 2).cos())(torch.rand(40, 30).t().double())"
    report = engine.run(f"import torch{WRONG_DECOMPOSITION}{call}")
    assert (report.stage, report.repro.verified, report.repro.ops) == ("inductor", True, 1)
    assert "backend" not in engine.repro
    assert sum(event.kind == "best" for event in engine.events) > 3
    assert built["verify"] - built["reduce"] == 1


def test_a_wrong_gradient_ends_in_assert_close(engine):
    report = engine.run(training(replacing("torch.erf", "return args[0].erf().detach() + args[0] - args[0].detach()")))
    assert (report.repro.verified, report.repro.ops, report.repro.has_user_data) == (True, 1, False)
    assert engine.repro.splitlines()[-1] == "torch.testing.assert_close(actual, expected)"


def test_a_fault_that_needs_one_value_keeps_it_and_says_so(engine):
    source = training(replacing("torch.erf", "return args[0].erf() + (args[0] * 4 == 29)")).partition("class Net")[0]
    source += (
        "x = torch.randn(40, 30)\nx[31, 7] = 7.25\ntorch.compile(lambda x: torch.erf(x).sum(0), backend=backend)(x)"
    )
    report = engine.run(source, fresh=True)
    assert report.repro.verified
    assert (report.repro.has_user_data, report.repro.is_private) == (True, False)
    assert re.findall(r"\d+\.\d\d+", engine.repro.rpartition("def fn")[2]) == ["7.25"]
    assert engine.repro in (engine.out / "issue.md").read_text()
    assert len(engine.repro) < 1000


def test_a_limitation_inside_a_package_is_lifted_out_of_it(engine):
    package = engine.folder / "project"
    (package / "layers").mkdir(parents=True)
    (package / "layers" / "__init__.py").write_text(
        "import torch\n\nclass Gate(torch.nn.Module):\n    limit = 3\n\n    def forward(self, x):\n"
        "        x = x.exp()\n        if x.sum() > self.limit:\n            x = -x\n        return x\n"
    )
    (package / "main.py").write_text(
        "import torch\nfrom layers import Gate\nmodel = torch.nn.Sequential(torch.nn.Linear(4, 4), Gate())\n"
        "torch.compile(model, fullgraph=True, backend='eager')(torch.ones(4))\n"
    )
    report = engine.run(package, entry="main.py")
    assert (report.stage, report.blame, report.repro.route, report.repro.verified) == (
        "dynamo",
        "limitation",
        "source",
        True,
    )
    assert (report.location.file, report.location.line) == ("layers/__init__.py", 8)
    assert report.repro.lines <= 6


def test_a_stale_guard_gets_a_repro_that_compares_two_runs(engine):
    report = engine.run("""
        import torch
        settings = {"scale": 1.0, "name": "demo"}

        @torch.compiler.assume_constant_result
        def scale():
            return settings["scale"]

        @torch.compile(backend="eager")
        def fn(x):
            return x.sin().cos() * scale()

        for step in range(4):
            print(settings["name"], fn(torch.ones(3)).sum())
            settings["scale"] += 1
    """)
    assert (report.verdict, report.stage, report.repro.verified) == ("accuracy", "dynamo", True)
    assert "demo" not in engine.repro


SPINS = """
import torch._inductor.utils


def backend(graph, inputs):
    while any(node.target == torch.erf for node in graph.graph.nodes):
        torch._inductor.utils.unique(range(10_000))
    return graph.forward
"""


def test_a_hang_is_waited_out_in_full_only_for_the_repro_which_holds_still_for_its_traceback(engine, monkeypatch):
    waits, run = [], engine.interpreter.run

    def noting(plan, limits, text=None, **more):
        done = run(plan, limits, text, **more)
        waits.extend([limits.patience] if text and done.ending == "hang" else [])
        return done

    monkeypatch.setattr(engine.interpreter, "run", noting)
    call = "torch.compile(lambda x: torch.erf(x.sin()), backend=backend)(torch.ones(3))"
    report = engine.run(f"import torch\n{SPINS}\n{call}", patience=2)
    assert (report.verdict, report.repro.verified, report.repro.ops) == ("hang", True, 1)
    assert "signal.pause()" in engine.repro
    assert waits.count(max(waits)) == 1 < len(waits)


def test_a_capture_is_reduced_without_its_script(engine):
    engine.run(training(TWO_FAULTS), task="capture")
    capture = shutil.copy(engine.out / "capture.zip", engine.folder)
    (engine.folder / "train.py").unlink()
    report = engine.run(engine.folder / capture)
    assert (report.repro.verified, report.repro.ops) == (True, 1)


def test_a_damaged_capture_is_refused_by_name(engine):
    with zipfile.ZipFile(engine.folder / "capture.zip", "w") as archive:
        archive.writestr("torchrepro-capture.json", '{"format": 2}')
    with pytest.raises(BadInputError, match="damaged, or of a newer format"):
        engine.run(engine.folder / "capture.zip")


def test_inductor_by_torchs_own_minifier_explained_and_rechecked(engine, compiler):
    source = INJECTED.format(backend="cpp", fault="compile_error", device="cpu").replace("* 2", "* 86.4375")
    report = engine.run(source, repro_after="aot", explain=True, title="canary")
    assert (report.stage, report.repro.route, report.repro.verified, report.repro.ops) == ("inductor", "torch", True, 1)
    assert report.torch_settings == {"TORCHDYNAMO_REPRO_AFTER": "aot", "TORCHDYNAMO_REPRO_LEVEL": "2"}
    assert "capture_scalar_outputs" not in engine.repro
    backends = {row.value: row.result for row in report.ablation if row.setting == "backend"}
    assert (backends["aot_eager"], backends["inductor"]) == ("passes", "fails")
    assert (report.bisection.backend, report.bisection.subsystem) == ("inductor", "lowerings")
    assert (report.cure.verified, report.workarounds[0].kinds) == (True, ["lowering aten.relu.default"])
    assert (report.cause.file, report.cause.function.rpartition(".")[2]) == ("_inductor/codegen/cpp.py", "relu")
    assert (report.cure.graphs.compiled, report.cure.graphs.cured, report.cure.step_ms.compiled) == (1, 1, None)
    assert report.workarounds[0].change in (engine.out / "issue.md").read_text()
    dumps = {"minifier_launcher.py", "torch_minified.py", "torch_dump_of_repro.py"}
    assert {*dumps, "torch_trace.log", "versions.txt"} <= {path.name for path in engine.out.iterdir()}
    assert leaks(engine, report) == {}
    before = engine.repro
    for name in dumps:
        ran = engine.interpreter.run(Plan(root=str(engine.out), entry=name), Limits(120))
        assert (ran.first(Fatal).error.type, engine.repro) == (report.error.type, before)
    trace = (engine.out / "torch_trace.log").read_text()
    assert '"dynamo_output_graph"' in trace
    assert re.search(r'{"str": \["repro.py", \d+\]}', trace)

    fixed = shutil.copytree(engine.out, engine.folder / "fixed")
    (fixed / "repro.py").write_text(engine.repro.replace("torch.compile(fn)", "fn"))
    engine.run(fixed, task="recheck")
    assert json.loads((engine.out / "recheck.json").read_text())["result"] == "passes"


@pytest.mark.parametrize(("fault", "verdict"), [("compile_error", "crash"), ("accuracy", "accuracy")])
@pytest.mark.gpu
def test_a_triton_fault_on_a_gpu(engine, fault, verdict):
    if not engine.interpreter.facts.cuda:
        pytest.skip("needs a GPU")
    report = engine.run(INJECTED.format(backend="triton", fault=fault, device="cuda"), fresh=True)
    assert (report.verdict, report.repro.verified, report.environment.device) == (verdict, True, "cuda")


def test_a_repro_sets_the_variables_that_its_fault_needs_and_no_others(engine):
    source = """
        import os, torch

        def backend(graph, inputs):
            if os.environ.get("TILE") == "7":
                raise ValueError("odd tile")
            return graph.forward

        torch.compile(lambda x: x.sin().cos(), backend=backend)(torch.ones(3, dtype=getattr(torch, os.environ["KIND"])))
    """
    report = engine.run(source, env={"TILE": "7", "KIND": "float32"}, fresh=True)
    assert (report.repro.verified, report.repro.history) == (True, ["the environment variable TILE"])
    assert "KIND" not in engine.repro


def test_a_fault_inside_a_branch_shrinks_inside_it(engine):
    report = engine.run("""
        import torch

        def backend(graph, inputs):
            if any(node.target == "erf" for part in graph.children() for node in part.graph.nodes):
                raise ValueError("no erf in a branch")
            return graph.forward

        def fn(x):
            return torch.cond(x.sum() > 0, lambda y: y.sin().erf().cos() * 2, lambda y: y.tanh().exp(), [x.relu()]) + 1

        torch.compile(fn, backend=backend)(torch.ones(3))
    """)
    assert (report.repro.route, report.repro.verified) == ("graph", True)
    assert "torch.cond(" in engine.repro
    assert "cos" not in engine.repro


def test_a_graph_keeps_the_checkpoint_or_autograd_function_that_its_fault_needs(engine):
    for name in ("tag_activation_checkpoint", "autograd_function_apply"):
        report = engine.run(f"""
            import torch, torch.utils.checkpoint

            class Halved(torch.autograd.Function):
                @staticmethod
                def forward(ctx, x):
                    ctx.save_for_backward(x)
                    return x.sin()

                @staticmethod
                def backward(ctx, gradient):
                    return gradient * ctx.saved_tensors[0] / 2

            def backend(graph, inputs):
                if any(str(node.target) == "{name}" for node in graph.graph.nodes):
                    raise ValueError("no such op here")
                return graph.forward

            fn = lambda x: torch.utils.checkpoint.checkpoint(torch.tanh, Halved.apply(x), use_reentrant=False)
            torch.compile(fn, backend=backend)(torch.ones(3, requires_grad=True))
        """)
        assert (report.repro.route, report.repro.verified) == ("graph", True)


def test_a_graph_carries_the_custom_op_that_it_calls(engine):
    report = engine.run("""
        import torch
        FACTOR, UNUSED = 2, 3

        @torch.library.custom_op("mine::twice", mutates_args=())
        def twice(x: torch.Tensor) -> torch.Tensor:
            return x * FACTOR

        twice.register_fake(lambda x: torch.empty_like(x))

        def backend(graph, inputs):
            if any("mine" in str(node.target) for node in graph.graph.nodes):
                raise ValueError("no custom ops here")
            return graph.forward

        torch.compile(lambda x: twice(x.sin()).cos(), backend=backend)(torch.ones(3))
    """)
    assert (report.repro.route, report.repro.verified, report.repro.ops) == ("graph", True, 1)


def test_a_wrong_result_beside_collectives_is_found_and_needs_one_process(engine):
    source = training(replacing("torch.erf", "return args[0].erf() + 1")).partition("class Net")[0]
    report = engine.run(source + TWO_RANKS)
    assert (report.verdict, report.repro.verified, report.repro.ops) == ("accuracy", True, 1)
    assert "distributed" not in engine.repro
    assert any("local copies" in note for note in report.notes)


def test_a_library_stays_loaded_only_for_candidates_that_import_it(engine):
    engine.diagnose("print()")
    prober = Prober(engine.interpreter)
    asks = "import sys\nprint('pip' in sys.modules)\n"
    with prober.keeping_libraries_of("import pip"):
        texts = (f"{asks}import pip", f"{asks}import pip as again", asks)
        assert [prober.eager(text).output.split()[0] for text in texts] == ["False", "True", "False"]


def test_a_fault_under_a_transform_shrinks_to_its_operator(engine):
    report = engine.run("""
        import torch
        from torch._dynamo.backends.common import aot_autograd

        def refuse(graph, inputs):
            if any("erf" in str(node.target) for node in graph.graph.nodes):
                raise ValueError("no erf")
            return graph.forward

        def backend(graph, inputs):
            return aot_autograd(fw_compiler=refuse)(graph, inputs)

        per_row = torch.vmap(torch.func.grad(lambda row: (row.sin().erf() ** 2).sum()))
        torch.compile(per_row, backend=backend)(torch.ones(4, 3))
    """)
    assert (report.repro.route, report.repro.verified, report.repro.ops, report.location.line) == ("graph", True, 1, 12)
