"""Whole jobs, on to a patch that is then applied as a user would."""

import subprocess
import textwrap

import pytest

from tests.engine.scripts import SOUND
from torchrepro_minify.contract.errors import BadInputError
from torchrepro_minify.contract.spec import KnownBug

THREE_FAULTS = """\
import torch


def backend(graph, inputs):
    for node in graph.graph.nodes:
        if node.target == "cumsum":
            raise ValueError("cannot scan")
        if node.target == torch.erf:
            node.target = torch.tanh
        if node.target == torch.floor:
            node.target = torch.ceil
    graph.recompile()
    return graph.forward


@torch.compile(backend=backend)
def step(x):
    a = x.cumsum(0)
    b = torch.erf(a)
    c = torch.floor(b * 9)
    return c + 1


print(step(torch.linspace(0.1, 0.5, 5)).tolist())
"""
SUITE = """\
import torch


def test_unrelated():
    assert 1 + 1 == 3


def test_dropout_alias():
    def fn(x):
        torch.nn.functional.dropout(x, training=False).add_(1)

    x = torch.zeros(1)
    torch.compile(fn, backend="aot_eager")(x)
    torch.testing.assert_close(x, torch.ones(1))


def test_ema_gradient():
    def f(x, state):
        y = x * (state * 2)
        state.add_(1)
        return y

    def grad(fn):
        x = torch.ones(2, requires_grad=True)
        fn(x, torch.ones(2)).sum().backward()
        return x.grad

    torch.testing.assert_close(grad(torch.compile(f, backend="aot_eager")), grad(f))
"""
LOST_ALIAS = """\
import torch


@torch.compile(backend="aot_eager")
def fn(x):
    torch.nn.functional.dropout(x, training=False).add_(1)


fn(x := torch.zeros(1))
"""
KNOWN = KnownBug(is_explained=True)


def apply(engine, folder=None):
    subprocess.run(["git", "apply", engine.out / "fix.patch"], cwd=folder or engine.folder, check=True)


def test_three_faults_get_three_repros_and_one_patch(engine):
    report = engine.run(THREE_FAULTS, explain=True, known=KNOWN)
    found = [(fault.verdict, fault.location.line, fault.repro, fault.is_cured) for fault in report.faults[1:]]
    assert found == [("accuracy", 19, "repro-2.py", True), ("accuracy", 20, "repro-3.py", True)]
    assert (report.verdict, report.cure.verified, len({fault.fingerprint for fault in report.faults})) == (
        "crash",
        True,
        3,
    )
    assert "erf(" in (engine.out / "repro-2.py").read_text().rpartition("def fn")[2]
    assert (engine.out / "repro-3.py").read_text() in (engine.out / "issue-3.md").read_text()
    assert (report.cure.graphs.compiled, report.cure.graphs.cured) == (1, 1)  # Only the last statement is left in one.
    apply(engine)
    assert engine.diagnose(engine.folder / "train.py").verdict == "healthy"


@pytest.mark.usefixtures("torch_with_these_bugs")
def test_a_suite_gets_each_fault_with_its_test_and_the_other_failures_apart(engine):
    (engine.folder / "test_two.py").write_text(SUITE)
    report = engine.run(engine.folder, explain=True, known=KNOWN)
    assert [fault.tests for fault in report.faults] == [
        ["test_two.py::test_dropout_alias"],
        ["test_two.py::test_ema_gradient"],
    ]
    assert (report.failing_in_eager, report.cure.verified) == (["test_two.py::test_unrelated"], True)
    assert (report.cause.package, report.cause.file, report.cause.function) == (
        "torch",
        "_decomp/decompositions.py",
        "dropout",
    )
    assert report.cure.graphs.cured == report.cure.graphs.compiled == 2
    apply(engine)
    engine.diagnose(engine.folder)
    assert "1 failed, 2 passed" in engine.logs["compiled.log"]


@pytest.mark.usefixtures("torch_with_these_bugs")
def test_a_capture_gets_the_change_alone_and_with_its_project_a_verified_patch(engine, tmp_path_factory):
    engine.run(LOST_ALIAS, task="capture")
    capture = (engine.out / "capture.zip").rename(tmp_path_factory.mktemp("sent") / "capture.zip")
    alone = engine.run(capture, explain=True, known=KNOWN)
    assert (alone.cure.verified, alone.cure.changes, "py_kernels" in alone.workarounds[0].change) == (False, [], True)
    assert alone.cure.checked.startswith("With it the repro passes, and the captured graph agrees with eager. There")
    known = KnownBug(is_explained=True, kinds=alone.workarounds[0].kinds)
    assert engine.run(capture, explain=True, known=known, project=engine.folder).cure.verified
    assert not any(event.text.startswith("Taking") for event in engine.events[-25:])
    apply(engine)
    with pytest.raises(BadInputError, match="is for a capture"):
        engine.run(engine.folder / "train.py", project=engine.folder)


def test_a_change_that_cures_the_repro_and_not_the_script_is_listed_and_never_advised(engine):
    source = """
        import torch

        class Smoother(torch.nn.Module):
            def forward(self, x):
                state = torch.zeros(x.shape[0])
                for t in range(x.shape[1]):
                    state = 0.9 * state + x[:, t]
                return state

        shapes = {"x": {1: torch.export.Dim("hours")}}
        program = torch.export.export(Smoother(), (torch.rand(2, 5),), dynamic_shapes=shapes)
        print(program.module()(torch.rand(2, 8)))
    """
    report = engine.run(source, explain=True, known=KNOWN)
    assert (report.cure.verified, report.workarounds, report.location.line) == (False, [], 6)
    assert any("Dim.AUTO" in tried.description for tried in report.cure.tried)
    assert "AUTO" not in report.summary + report.error.suggested_fixes
    assert " in range(" in engine.repro
    assert not (engine.out / "fix.patch").exists()


def test_where_a_library_compiles_the_last_resort_is_a_stance(engine, tmp_path_factory):
    library = tmp_path_factory.mktemp("site-packages")
    body = "raise ValueError('no')"
    (library / "trainer.py").write_text(
        f"import torch\ndef b(g, i): {body}\ndef fit(f, x): torch.compile(f, backend=b)(x)\n"
    )
    source = "import torch\nimport trainer\n\ntrainer.fit(torch.nn.Tanh(), torch.ones(2))\n"
    report = engine.run(
        source,
        explain=True,
        known=KnownBug(is_explained=True, kinds=["stance aot_eager"]),
        env={"PYTHONPATH": str(library)},
    )
    assert (report.cure.verified, report.cure.graphs.cured) == (True, 1)
    assert report.workarounds[0].change == 'torch.compiler.set_stance(force_backend="aot_eager")'


def test_graph_breaks_are_given_with_their_cost_and_the_costliest_first(engine):
    source = """
        import time
        import torch
        {backend}
        @torch.compile(backend=backend)
        def fn(x):
            x = x.sin()
            torch._dynamo.graph_break()
            x = x.cos()
            time.sleep(0.02)
            return x + 1

        for _ in range(3):
            fn(torch.ones(2))
    """
    report = engine.diagnose(textwrap.dedent(source).format(backend=SOUND))
    assert [(own.location.line, own.ms >= 20) for own in report.graph_breaks] == [(12, True), (10, False)]
