"""What draws and what writes is measured on each call, with its own arguments."""

import pytest
import torch
import torch.nn.functional as F

from torchrepro_minify.probe.internals import traits
from torchrepro_minify.probe.internals.traits import Traits

PURE, DRAWS, WRITES = Traits(), Traits(draws=True), Traits(writes=True)


@torch.library.custom_op("traits_test::fill", mutates_args=["target"])
def fill(target: torch.Tensor) -> None:
    raise AssertionError("An op that is not torch's own never runs an extra time.")


def assigned(x):
    x[0] = 1


def added(x):
    x += 1


def after_a_size_that_the_data_decides(x):
    return x.nonzero().float().sin()


CALLS = {
    "arithmetic": (lambda x: (x @ x).sin()[0], PURE),
    "dropout": (lambda x: F.dropout(x, 0.5), DRAWS),
    "dropout that is off": (lambda x: F.dropout(x, 0.5, training=False) + F.dropout(x, 0.0), PURE),
    "attention": (lambda x: F.scaled_dot_product_attention(x, x, x), PURE),
    "attention with dropout": (lambda x: F.scaled_dot_product_attention(x, x, x, None, 0.5), DRAWS),
    "a pool that draws": (lambda x: F.fractional_max_pool2d(x, 2, output_size=2), DRAWS),
    "a factory": (lambda x: x + torch.rand(4), DRAWS),
    "a draw in place": (lambda x: x.cauchy_(), Traits(True, True)),
    "a draw in a body": (lambda x: torch.utils.checkpoint.checkpoint(torch.rand_like, x, use_reentrant=False), DRAWS),
    "a flag by position": (lambda x: F.relu(x, True), WRITES),
    "the flag off": (lambda x: F.relu(x, False), PURE),
    "an out": (lambda x: torch.sin(x, out=x), WRITES),
    "foreach": (lambda x: torch._foreach_add_([x], 1), WRITES),
    "running statistics": (lambda x: F.batch_norm(x, x[0, 0, 0], x[0, 0, 1], training=True), WRITES),
    "an assignment": (assigned, WRITES),
    "an augmented one": (added, WRITES),
    "a custom op": (lambda x: fill(x), WRITES),
    "unknown sizes": (after_a_size_that_the_data_decides, PURE),
}


@pytest.mark.parametrize(("function", "expected"), CALLS.values(), ids=CALLS)
def test_a_graph_has_the_traits_of_its_calls(function, expected):
    found = []

    def backend(module, _inputs):
        state = torch.get_rng_state()
        found.append((traits.of_all(module), torch.equal(state, torch.get_rng_state())))
        return lambda *given: [given[0]] * len(module.graph.output_node().args[0])

    torch.compiler.reset()
    torch.compile(function, backend=backend, fullgraph=True)(torch.ones(4, 4, 4, 4))
    assert found == [(expected, True)]
