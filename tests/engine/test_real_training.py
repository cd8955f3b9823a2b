"""Faults that 16 bits, masks, dropout or a short budget could hide."""

import textwrap
from dataclasses import replace

import pytest

from tests.engine.scripts import SOUND, replacing, training
from torchrepro_minify.runtime.observer import Observer

MASKED = """
import torch

def backend(graph, inputs):
    return lambda *given: [out + 5 for out in graph(*given)]

mask = torch.zeros(8, 16, dtype=torch.bool)
mask[0, 0] = True
torch.compile(lambda x: x.masked_fill(mask, -1e9), backend=backend)(torch.randn(8, 16))
"""

GATED = """
import torch
import torch.nn.functional as F
from torch._dynamo.backends.common import aot_autograd

def silu_backward(grad, x):
    gate = x.float().sigmoid()
    return (grad * gate * (1 + {factor} * x * (1 - gate))).to(grad.dtype)

def backend(graph, inputs):
    table = {{torch.ops.aten.silu_backward.default: silu_backward}}
    return aot_autograd(fw_compiler=lambda graph, inputs: graph, decompositions=table)(graph, inputs)

torch.manual_seed(0)
gate, up, down = torch.nn.Linear(64, 128), torch.nn.Linear(64, 128), torch.nn.Linear(128, 32)

@torch.compile(backend=backend)
def loss_of(x, targets):
    return F.cross_entropy(down(F.silu(gate(x)) * up(x)), targets)

with torch.autocast("cpu", torch.bfloat16):
    loss = loss_of(torch.randn(96, 64), torch.randint(32, (96,)))
loss.backward()
"""

NORMED = """
import torch
from torch._decomp import decompositions
from torch._dynamo.backends.common import aot_autograd

def forward(x, shape, weight, bias, eps):
    return torch._refs.native_layer_norm(x, shape, weight, {bias}, eps)

def backward(grad, x, shape, mean, rstd, weight, bias, mask):
    return decompositions.native_layer_norm_backward(grad, x, shape, mean, rstd, {weight}, bias, mask)

def backend(graph, inputs):
    aten = torch.ops.aten
    table = {{aten.native_layer_norm.default: forward, aten.native_layer_norm_backward.default: backward}}
    return aot_autograd(fw_compiler=lambda graph, inputs: graph, decompositions=table)(graph, inputs)

model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.LayerNorm(32), torch.nn.Linear(32, 4))
optimiser = torch.optim.SGD(model.parameters(), 1e-4)
compiled = torch.compile(model, backend=backend)
for _ in range(3):
    with torch.autocast("cpu", torch.bfloat16):
        loss = compiled(torch.randn(8, 16)).square().mean()
    loss.backward()
    optimiser.step()
"""

ONE_MASK_FOR_ALL_ROWS = """
import torch
from torch._dynamo.backends.common import aot_autograd

def dropout(x, p, train):
    if torch._inductor.config.fallback_random:
        return NotImplemented
    mask = (torch.rand(x.shape[-1]) > p).expand(x.shape)
    return x * mask / (1 - p), mask.clone()

def backend(graph, inputs):
    table = {torch.ops.aten.native_dropout.default: dropout}
    return aot_autograd(fw_compiler=lambda graph, inputs: graph, decompositions=table)(graph, inputs)

torch.compile(lambda x: torch.nn.functional.dropout(x.tanh(), 0.3).sum(), backend=backend)(torch.randn(32, 64))
"""

DRAWS_UNDER_NOISE = """
import operator
import torch
import torch.nn.functional as F
from torch._dynamo.backends.common import aot_autograd

def backend(graph, inputs):
    for node in graph.graph.nodes:  # As a fused kernel would, it does not round between the two.
        if node.target is operator.sub and node.args[0].target is operator.add:
            node.replace_all_uses_with(node.args[0].args[0])
    graph.recompile()
    table = {{torch.ops.aten.native_dropout_backward.default: lambda grad, mask, scale: {gradient}}}
    return aot_autograd(fw_compiler=lambda graph, inputs: graph, decompositions=table)(graph, inputs)

torch.manual_seed(0)
x = torch.randn(32, 64, dtype=torch.bfloat16, requires_grad=True)
torch.compile(lambda x: {drawn} + (x + 100 - 100).square(), backend=backend)(x).sum().backward()
"""

WRONG_FAKE_KERNEL = """
import torch

@torch.compile(backend="eager", dynamic=True)
def step(x, index, out):
    torch.gather(x, 0, index, out=out)
    return x + 1

step(torch.ones(8), torch.tensor([0, 1]), torch.empty(2))
"""


def test_a_masked_cell_is_no_yardstick_for_the_others(engine):
    report = engine.diagnose(MASKED)
    assert (report.verdict, report.accuracy.aspect) == ("accuracy", "value")


def test_a_gradient_that_is_a_few_percent_wrong_under_autocast_gets_a_repro_in_float32(engine):
    report = engine.run(GATED.format(factor=0.8))
    assert (report.verdict, report.accuracy.aspect, report.repro.verified) == ("accuracy", "gradient", True)
    assert ("silu(" in engine.repro, "bfloat16" in engine.repro) == (True, False)


def test_the_same_gradient_in_other_rounding_is_healthy(engine):
    assert engine.diagnose(GATED.format(factor=1)).verdict == "healthy"


def test_a_dropped_bias_that_is_still_zero_gets_a_repro(engine):
    engine.stop_when(lambda event: event.ops == 1)
    report = engine.run(NORMED.format(bias="bias * 0", weight="weight"))
    assert (report.verdict, report.accuracy.aspect, report.repro.verified) == ("accuracy", "value", True)
    assert ("layer_norm(" in engine.repro, "after moving the parameters" in report.summary) == (True, True)


def test_a_gradient_that_drops_a_scale_which_is_still_one_is_wrong(engine):
    report = engine.diagnose(NORMED.format(bias="bias", weight="torch.ones_like(weight)"))
    assert (report.verdict, report.accuracy.aspect) == ("accuracy", "gradient")


def test_the_same_norm_with_both_is_healthy(engine):
    assert engine.diagnose(NORMED.format(bias="bias", weight="weight")).verdict == "healthy"


def test_a_dropout_that_gives_every_row_one_mask_gets_a_repro(engine):
    report = engine.run(ONE_MASK_FOR_ALL_ROWS)
    assert (report.verdict, report.repro.verified, report.repro.ops) == ("accuracy", True, 1)
    assert ("dropout(" in engine.repro, "where chance explains" in report.summary) == (True, True)


def test_a_wrong_gradient_of_a_random_op_gets_a_repro_though_the_graphs_noise_is_larger(engine):
    engine.stop_when(lambda event: event.ops == 1)
    report = engine.run(DRAWS_UNDER_NOISE.format(gradient="grad.clone()", drawn="F.dropout(x, 0.1)"))
    assert (report.verdict, report.accuracy.aspect, report.repro.verified) == ("accuracy", "gradient", True)
    assert ("dropout(" in engine.repro, "compiled by itself" in report.summary) == (True, True)


def test_right_gradients_of_random_ops_under_that_noise_are_healthy(engine):
    drawn = "F.dropout(x, 0.1) + F.dropout(x.sin(), 0.2, inplace=True) * F.gumbel_softmax(x) + torch.rand_like(x)"
    report = engine.diagnose(DRAWS_UNDER_NOISE.format(gradient="grad * mask * scale", drawn=drawn))
    assert (report.verdict, any("one by one" in event.text for event in engine.events)) == ("healthy", True)
    assert [item for item in report.checked.unchecked if "one by one" in item.why] == []


def test_a_fake_kernels_own_error_is_no_stated_limitation(engine):
    report = engine.diagnose(WRONG_FAKE_KERNEL)
    assert (report.verdict, report.blame) == ("crash", "torch")


@pytest.mark.parametrize(
    ("backend", "verdict"), [(SOUND, "healthy"), (replacing("torch.erf", "return args[0]"), "accuracy")]
)
def test_the_words_of_a_script_switch_no_check_off(engine, backend, verdict):
    report = engine.diagnose(f"{training(backend)}\ntorch.backends.cudnn.benchmark = True\nsentiment = loss.item()\n")
    assert (report.verdict, report.checked.unchecked) == (verdict, [])


LATE = """
import torch

@torch.compile(backend="eager", dynamic=True)
def step(x, tag, index, out):
    if out is not None:
        torch.gather(x, 0, index, out=out)
    return x.sin() + len(tag)

for i in range(40):
    step(torch.ones(8), {tag}, torch.tensor([0, 1]), {out})
"""


@pytest.mark.parametrize(
    ("tag", "out", "verdict"),
    [("'a'", "torch.empty(2) if i == 9 else None", "crash"), ("f'step{max(i, 9)}'", "None", "recompile")],
)
def test_a_fault_that_only_the_comparing_run_gets_to_is_reported(engine, monkeypatch, tag, out, verdict):
    """That run has the larger share of a short budget."""
    run = Observer.run

    def out_of_time_early(observer, mode, limits, *arguments, **changes):
        if mode != "compiled":
            return run(observer, mode, limits, *arguments, **changes)
        stopped = run(observer, mode, limits, *arguments, **changes | {"last_call": 5})
        return replace(stopped, ending="settled" if limits.settle else "time")

    monkeypatch.setattr(Observer, "run", out_of_time_early)
    report = engine.diagnose(LATE.format(tag=tag, out=out))
    assert (report.verdict, report.blame == "limitation") == (verdict, False)


def test_a_wrong_gradient_of_the_loss_is_not_drowned_by_the_logits_beside_it(engine):
    steeper = replacing("torch.erf", "return args[0].erf() * 1.25 - args[0].erf().detach() * 0.25")
    script = """
        def step(x, weight):
            logits = (x @ weight).float()
            return logits, torch.erf(logits.mean())
        x, weight = torch.randn(64, 32).bfloat16(), torch.randn(32, 100).bfloat16().requires_grad_()
        torch.compile(step, backend=backend)(x, weight)[1].backward()
    """
    report = engine.diagnose("import torch\n" + textwrap.dedent(steeper) + textwrap.dedent(script))
    assert (report.verdict, report.accuracy.aspect) == ("accuracy", "gradient")
    assert "the compiled code gives a wrong gradient" in report.summary
