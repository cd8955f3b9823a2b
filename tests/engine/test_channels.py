"""A backend that breaks one channel at a time, for small and large tensors, in inference and in training."""

import textwrap

import pytest

from torchrepro_minify.contract.versions import version

SCRIPT = """
import torch


class Marked(torch.Tensor):
    pass


def backend(graph, inputs):
    def run(*args):
        x = next(arg for arg in args if arg.dim() == 1)
{body}

    return run


def fn(x, weight):
    {first}
    return (x * weight).sin(), x + 1


compiled = torch.compile(fn, backend=backend)
weight = torch.tensor(0.5, requires_grad={training})
for step in range(2):
    x = torch.rand({size})
    with torch.set_grad_enabled({training}):
        y, z = compiled(x, weight)
    if {training} and y.requires_grad:
        y.sum().backward()
"""
BOTH = "y, z = graph(*args)\n"
BROKEN = {
    "honest": (None, "return graph(*args)"),
    "value": ("value", BOTH + "z[-1] += 0.01\nreturn y, z"),
    "dtype": ("dtype", BOTH + "return y, z.double()"),
    "shape": ("shape", BOTH + "return y, z[1:]"),
    "detached output": ("gradient", BOTH + "return y.detach(), z"),
    "scaled gradient": ("gradient", BOTH + "return y + 0.1 * (y - y.detach()), z"),
    "overwritten input": ("mutation", "y, z = graph(*(arg.clone() for arg in args))\nx[-1] = 7\nreturn y, z"),
    "output on an input": ("aliasing", BOTH + "return y, x"),
    "type": ("type", BOTH + "return y, z.as_subclass(Marked)"),
    "generator": ("state", "torch.rand(1)\nreturn graph(*args)"),
    "swallowed error": ("error", "return x.sin() * next(arg for arg in args if arg.dim() == 0), x + 1"),
}
FIRST = {"swallowed error": "x = x + x[torch.tensor([10**7])]", "output on an input": "x = x.add_(1) - 1"}


def script(name, size, training):
    body = textwrap.indent(BROKEN[name][1], " " * 8)
    return SCRIPT.format(body=body, first=FIRST.get(name, "pass"), size=size, training=training)


@pytest.mark.parametrize("training", [False, True], ids=["inference", "training"])
@pytest.mark.parametrize("size", [6, 70_000])
@pytest.mark.parametrize("name", BROKEN)
def test_each_channel_is_named_and_an_honest_backend_is_healthy(engine, name, size, training):
    aspect, report = BROKEN[name][0], engine.diagnose(script(name, size, training))
    if aspect is None or (aspect == "gradient" and not training):
        assert (report.verdict, report.checked.unchecked) == ("healthy", [])
    else:
        assert (report.verdict, report.accuracy.aspect, report.accuracy.call) == ("accuracy", aspect, 1)


@pytest.mark.parametrize("name", ["dtype", "overwritten input", "output on an input", "generator", "swallowed error"])
def test_a_channel_gets_a_verified_repro(engine, name):
    engine.stop_after(4)
    report = engine.run(script(name, 6, False))
    assert (report.repro.verified, report.repro.accuracy.aspect) == (True, BROKEN[name][0])


def test_a_dropped_tangent_is_a_wrong_gradient(engine):
    if version(engine.interpreter.facts.torch) >= version("2.14"):
        pytest.skip("this Dynamo runs a function of dual tensors in eager")
    report = engine.diagnose("""
        import torch
        import torch.autograd.forward_ad as ad

        backend = lambda graph, inputs: lambda x: graph(ad.unpack_dual(x).primal)
        with ad.dual_level():
            torch.compile(lambda x: x.sin(), backend=backend)(ad.make_dual(torch.rand(4), torch.ones(4)))
    """)
    assert (report.verdict, report.accuracy.aspect) == ("accuracy", "gradient")


def test_a_coarser_precision_is_a_wrong_value(engine):
    report = engine.diagnose("""
        import torch

        backend = lambda graph, inputs: lambda *args: [y.half() for y in graph(*(x.bfloat16() for x in args))]
        torch.compile(lambda a, b: (a @ b).tanh(), backend=backend)(*(torch.randn(2, 32, 32) / 3).half())
    """)
    assert (report.verdict, report.accuracy.aspect) == ("accuracy", "value")
