"""What no single graph shows: the backstop, and the script's own checks."""

import pytest

STRIDES = """
import torch


def backend(graph, inputs):
    return lambda *args: [y.t().contiguous().t() for y in graph(*args)]


fn = torch.compile(lambda x: x.sin(), backend=backend)
for step in range(3):
    y = fn(torch.rand(3, 3))
    first = torch.as_strided(y, (3,), (1,))
"""
CHAOS = """
import torch


def backend(graph, inputs):
    return lambda *args: [y.float() for y in graph(*(x.double() for x in args))]


step = torch.compile(lambda x: 3.9 * x * (1 - x), backend=backend)
x = reference = torch.rand(8)
for _ in range(60):
    x, reference = step(x), 3.9 * reference * (1 - reference)
"""


@pytest.mark.parametrize("use", ["pass", "print(first.sum().item()); del first"], ids=["kept", "only printed"])
def test_a_difference_that_no_channel_names_is_a_fault_with_a_repro(engine, use):
    engine.stop_after(2)
    report = engine.run(f"{STRIDES}    {use}\n")
    assert (report.verdict, report.repro.verified) == ("accuracy", True)
    assert "the compiled script" in report.summary


def test_strides_that_the_script_does_not_depend_on_are_no_fault(engine):
    assert engine.diagnose(STRIDES.replace("torch.as_strided(y, (3,), (1,))", "y[0].clone()")).verdict == "healthy"


def test_chaos_is_no_fault(engine):
    report = engine.diagnose(CHAOS + "    print(x.sum(), (x > 0.5).sum().item())\n")
    assert (report.verdict, report.checked.unchecked) == ("healthy", [])


def test_a_check_of_the_scripts_own_that_rounding_fails_too_is_no_fault(engine):
    report = engine.diagnose(CHAOS + "torch.testing.assert_close(x, reference)")
    assert report.verdict == "healthy"
    assert "own check fails" in report.summary


def test_a_check_of_the_scripts_own_that_rounding_passes_is_a_fault(engine):
    report = engine.diagnose(STRIDES + "    assert torch.allclose(first, y[0])\n")
    assert (report.verdict, report.error.type, report.location.line) == ("accuracy", "AssertionError", 12)


def test_a_check_of_the_scripts_own_on_strides_is_inconclusive(engine):
    report = engine.diagnose(STRIDES + "    assert y.is_contiguous()\n")
    assert report.verdict == "inconclusive"
    assert "strides" in report.checked.unchecked[0].why


def test_printed_times_are_no_fault(engine):
    timed = "import time\nstart = time.perf_counter()\n" + CHAOS + "print(f'{time.perf_counter() - start:.3f} s')"
    assert engine.diagnose(timed).verdict == "healthy"


def test_a_graph_that_cannot_be_compared_is_named(engine):
    report = engine.diagnose("""
        import torch
        x = torch.ones(3)

        def backend(graph, inputs):
            return lambda arg: graph(arg) if arg is x else 1 / 0

        torch.compile(lambda x: x.add_(1), backend=backend)(x)
    """)
    assert (report.verdict, report.checked.unchecked[0].what) == ("inconclusive", "graph 1")


def test_a_backward_pass_that_draws_another_mask_than_the_forward_one_is_a_fault(engine):
    report = engine.diagnose("""
        import torch

        def wrong(x, *_):
            return torch.nn.functional.dropout(x).detach() + (x - x.detach()) * torch.arange(64.0).remainder(2) * 2

        def backend(graph, inputs):
            for node in graph.graph.find_nodes(op="call_function", target=torch.nn.functional.dropout):
                node.target = wrong
            graph.recompile()
            return graph.forward

        fn = torch.compile(lambda x: torch.nn.functional.dropout(x.sin()), backend=backend)
        fn(torch.ones(64, requires_grad=True)).sum().backward()
    """)
    assert (report.verdict, report.accuracy.aspect) == ("accuracy", "gradient")


@pytest.mark.parametrize(("seconds", "runs_again"), [(60, False), (1e-9, True)])
def test_the_first_run_is_the_whole_one_while_its_digests_are_cheap(engine, monkeypatch, seconds, runs_again):
    monkeypatch.setattr("torchrepro_minify.runtime.runs._DIGEST_SECONDS", seconds)
    assert engine.diagnose(STRIDES).verdict == "accuracy"
    assert any("compiled again" in event.text for event in engine.events) == runs_again


def test_recording_what_is_printed_does_not_change_dynamos_error(engine):
    report = engine.diagnose("""
        import sys
        import torch

        torch.compile(lambda x: (sys.stdout.write("step"), x + 1), backend="eager", fullgraph=True)(torch.ones(2))
    """)
    assert report.verdict == "crash"
    assert "TextIOWrapper" in report.error.traceback
