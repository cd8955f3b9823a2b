"""`torch.export` and AOTInductor, through the same symptoms as `torch.compile`."""

import shutil

import pytest

from torchrepro_minify.frontends.export.frontend import Export
from torchrepro_minify.pipeline.routes import minifier

MODEL = """
import torch


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(4, 6), torch.nn.Linear(6, 2)
        self.register_buffer("seen", torch.zeros(6))

    def forward(self, x):
        h = self.first(x).relu()
        self.seen.add_(h.detach().mean(0))
        return self.second(h + self.seen).cumsum(-1)


net, x = Net().eval(), torch.randn(5, 4)
"""
EXPORT = "program = torch.export.export(net, (x,))\n"
FILE = "torch.export.save(program, 'net.pt2')\nprogram = torch.export.load('net.pt2')\n"
USE = "shipped = program.module()\nfor _ in range(3):\n    print(shipped(torch.randn(5, 4)).sum())\n"
PACKAGE = "shipped = torch._inductor.aoti_load_package(torch._inductor.aoti_compile_and_package(program))\nshipped(x)\n"


@pytest.mark.parametrize(
    "steps",
    [EXPORT + USE, EXPORT + "program = program.run_decompositions()\n" + FILE + USE, EXPORT + FILE],
    ids=["exported", "decomposed and saved", "never called"],
)
def test_a_sound_export_with_state_is_healthy(engine, steps):
    report = engine.diagnose(MODEL + steps)
    assert (report.verdict, report.frontend) == ("healthy", "export")
    assert report.checked.compared


def test_a_program_that_the_script_edits_has_nothing_to_agree_with(engine):
    edit = "next(n for n in program.graph.nodes if 'relu' in n.name).target = torch.ops.aten.tanh.default\n"
    report = engine.diagnose(MODEL + EXPORT + edit + USE)
    assert report.verdict == "inconclusive"
    assert "edits it" in report.summary


def test_a_module_that_does_not_take_its_example_is_the_scripts_error(engine):
    assert engine.diagnose(MODEL + EXPORT.replace("(x,)", "(x.t(),)")).verdict == "script_error"


def test_an_input_that_breaks_the_examples_promise_is_usage_and_gets_a_verified_mend(engine):
    report = engine.run(MODEL + EXPORT + "program.module()(torch.randn(7, 4))\n", explain=True)
    assert (report.verdict, report.blame, report.stage) == ("crash", "usage", "export")
    assert "size 7 in dimension 0, and the example fixed it at 5" in report.summary
    assert report.repro.verified
    assert [(item.verified, "Dim.AUTO" in item.change) for item in report.workarounds] == [(True, True)]
    assert {row.value: row.result for row in report.ablation if row.setting == "dynamic"}["True"] == "passes"


def test_an_example_of_size_one_is_named_as_the_cause(engine):
    shapes = "(x[:1],), dynamic_shapes=({0: torch.export.Dim('rows', min=1)},)"
    report = engine.diagnose(MODEL + EXPORT.replace("(x,)", shapes))
    assert (report.blame, "Give a larger example" in report.summary) == ("usage", True)


NARROWING = """
import torch
from torch.export import Dim

class Net(torch.nn.Module):
    def forward(self, x):
        if x.shape[0] > 1:
            x = x.sin()
        {first}
        {second}
        return x

shapes = ({{0: Dim.AUTO, 1: Dim("hours")}},)
torch.export.export(Net(), (torch.rand(3, 8),), dynamic_shapes=shapes, strict={strict})
"""


@pytest.mark.parametrize(
    ("first", "second", "strict", "guilty", "said", "fixes"),
    [
        ("for t in range(x.shape[1]):", "    x = x + t", False, [8], "fixes `hours` at 8", ["hours = 8"]),
        ("x = x.cos()", "x = x @ torch.ones(8, 2)", True, [9], "fixes `hours` at 8", ["hours = 8"]),
        (
            "x = x if x.shape[1] > 16 else -x",
            "x = x.reshape(x.shape[0], -1, 4)",
            False,
            [8, 9],
            "allows fewer sizes",
            ["_hours = Dim('_hours', min=1, max=4)", "hours = 4*_hours"],
        ),
    ],
    ids=["a loop", "an op of torch's, strictly", "a branch and a view"],
)
def test_a_violated_constraint_names_the_step_the_lines_and_all_of_torchs_fixes(
    engine, first, second, strict, guilty, said, fixes
):
    report = engine.diagnose(NARROWING.format(first=first, second=second, strict=strict))
    assert f"`torch.export.export` fails because the code at train.py, line {guilty[0]} {said}" in report.summary
    assert [(excerpt.guilty) for excerpt in report.excerpts] == [guilty]
    assert report.error.suggested_fixes == "\n  ".join(["Suggested fixes:", *fixes])


def test_the_repro_of_a_violated_constraint_keeps_the_line_that_violates_it(engine):
    source = """
        import torch

        class Net(torch.nn.Module):
            def forward(self, x):
                return [x for _ in range(x.shape[0])]

        torch.export.export(Net(), (torch.rand(3),), dynamic_shapes=({0: torch.export.Dim("rows")},))
    """
    assert engine.run(source, route="source").repro.verified
    assert "range(" in engine.repro


def test_the_call_of_export_is_not_blamed_for_a_size_that_torchs_own_module_fixes(engine):
    shapes = "dynamic_shapes=({1: torch.export.Dim('wide')},)"
    report = engine.diagnose(f"import torch\ntorch.export.export(torch.nn.Linear(4, 2), (torch.rand(3, 4),), {shapes})")
    assert "fails because the code fixes `wide` at 4" in report.summary


def test_the_checks_that_torch_suggests_for_a_guard_on_data_are_kept(engine):
    lines = {"first": "n = x.sum().long().item()", "second": "x = torch.zeros(n).unbind()", "strict": False}
    fixes = engine.diagnose(NARROWING.format(**lines)).error.suggested_fixes
    assert fixes.endswith("before this call:\n  1. torch._check(n == 0)\n  2. torch._check(n != 0)")


def test_a_later_step_that_fails_is_named(engine):
    report = engine.diagnose(MODEL + EXPORT + "program.run_decompositions({torch.ops.aten.relu.default: lambda: 0})")
    assert report.summary.startswith("`run_decompositions` raises TypeError")


def test_a_guard_on_data_is_a_limitation_at_the_users_line(engine):
    source = """
        import torch

        class Net(torch.nn.Module):
            def forward(self, x, counts):
                n = counts.sum().item()
                if n > 1:
                    x = x.sin()
                return x

        torch.export.export(Net(), (torch.ones(3), torch.tensor([1, 2])))
    """
    report = engine.run(source, explain=True)
    assert (report.blame, report.location.line, report.repro.verified) == ("limitation", 6, True)
    assert "`torch.export.export` raises" in report.summary
    assert [excerpt.guilty for excerpt in report.excerpts] == [[6]]
    assert any(item.verified and item.change.startswith("torch._check(n > 1)") for item in report.workarounds)
    assert report.notes[-1].endswith("meets: data dependent error at train.py, line 6.")
    engine.diagnose(source.replace("return x\n", "return x if counts.max().item() > 5 else -x\n"))
    note, files = Export().obstacles(engine.observer, report, 60)
    assert note.endswith("line 6; data dependent error at train.py, line 8.")
    assert "2 issue(s)" in files["draft_export.log"]


def test_a_program_that_is_right_on_its_example_only_keeps_both_inputs(engine):
    source = """
        import torch

        class Net(torch.nn.Module):
            def forward(self, a, b):
                return (a.sin() - b).abs()

        blank = torch.ones(3)
        torch.export.save(torch.export.export(Net(), (blank, blank)), "net.pt2")
        print(torch.export.load("net.pt2").module()(torch.rand(3), torch.rand(3)))
    """
    engine.run(source, task="capture")
    report = engine.run(engine.folder / shutil.copy(engine.out / "capture.zip", engine.folder), fresh=True)
    assert (report.verdict, report.stage, report.repro.verified) == ("accuracy", "export", True)
    assert "eager works" in engine.repro
    assert ".pt2" not in engine.repro


def test_a_sound_package_is_healthy_and_its_wrapper_is_built_once(engine, compiler, monkeypatch):
    monkeypatch.setattr(engine.interpreter, "kernels", kept := engine.folder.with_name("kernels"))
    kept.mkdir()
    report = engine.diagnose(MODEL + EXPORT + PACKAGE + "print(shipped(x * 2))")
    assert (report.verdict, report.frontend, report.checked.compared) == ("healthy", "aoti", 2)
    assert len(list(kept.glob("*.wrapper.o"))) == 1


def test_a_fault_of_aotinductor_shrinks_to_its_op(engine, compiler, monkeypatch):
    monkeypatch.setattr(minifier, "_MINIFIER_SHARE", 0)  # It builds a package for each probe; its dump is enough here.
    inject = "torch._inductor.config.cpp.inject_relu_bug_TESTING_ONLY = 'compile_error'\n"
    model = "net, x = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.ReLU()), torch.randn(2)\n"
    engine.stop_when(lambda best: best.ops == 1)
    report = engine.run(f"import torch._inductor.config\n{model}{inject}{EXPORT}{PACKAGE}", repro_level=2)
    assert (report.verdict, report.frontend, report.stage) == ("crash", "aoti", "aoti")
    assert (report.repro.route, report.repro.verified, report.repro.ops) == ("torch", True, 1)
    assert report.torch_settings["AOTINDUCTOR_REPRO_LEVEL"] == "2"


@pytest.mark.parametrize(
    ("result", "blame"),
    [
        ("x + 1 if torch.compiler.is_exporting() else x * 2", None),
        ("x + 1 if isinstance(x, torch._subclasses.FakeTensor) else x * 2  # is_exporting()", "torch"),
    ],
    ids=["asked", "only mentioned"],
)
def test_a_branch_on_being_exported_excuses_only_what_it_explains(engine, result, blame):
    net = f"import torch\nclass Net(torch.nn.Module):\n    def forward(self, x):\n        return {result}\n"
    report = engine.diagnose(f"{net}torch.export.export(Net(), (torch.randn(5),)).module()(torch.randn(5))\n")
    assert (report.verdict, report.blame) == ("accuracy", blame)
