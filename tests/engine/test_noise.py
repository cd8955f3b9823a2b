"""The noise test, on pairs of eager functions: one stands for the graph, and the other for what a compiler made."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.utils._pytree import tree_map_only

from torchrepro_minify.probe.numerics.compare import Explained, compare
from torchrepro_minify.probe.numerics.draws import compare_draws
from torchrepro_minify.probe.numerics.perturb import Jitter
from torchrepro_minify.probe.numerics.sides import Call


def mismatches(eager, compiled, *arguments, backward=False):
    call = Call(arguments, (), len(arguments), {0: None} if backward else {})
    return compare(call, eager, compiled).mismatches


def wide(function):
    """As a compiler that keeps more bits between ops would compute it."""
    return lambda *arguments: function(*(value.double() for value in arguments)).to(function(*arguments).dtype)


def nearly_singular():
    column = torch.randn(12, 1)
    return column @ column.T + 1e-5 * torch.eye(12)


INNOCENT = {
    "cancellation": (lambda x: (x * x).mean() - x.mean() ** 2, lambda: 1e3 + torch.randn(4096)),
    "a sum that is zero": (lambda x: (x - x.mean()).sum(), lambda: torch.randn(4096)),
    "a nearly singular solve": (lambda a: torch.linalg.solve(a * 1.1, a.sum(0).cos()), nearly_singular),
    "ties in argmax": (lambda x: (x.sin() ** 2 + x.cos() ** 2).argmax(-1), lambda: torch.randn(16, 64)),
    "ties in topk": (lambda x: (x / 3 * 3 / x).topk(3).indices, lambda: torch.randn(16, 64)),
    "rounding before a cast": (lambda x: (x / 7 * 0.7 * 10).long(), lambda: torch.arange(1000.0)),
    "float16": (lambda x: (x.exp() - 1 - x).cumsum(0), lambda: 0.02 * torch.randn(512).half()),
    "overflow in float16": (lambda x: (x * x).mean().sqrt(), lambda: 400 * torch.randn(64).half()),
    "bfloat16": (lambda x: (x * 3 + 100 - 100).sum(), lambda: torch.randn(256).bfloat16()),
}


@pytest.mark.parametrize("name", INNOCENT)
@pytest.mark.parametrize("seed", range(3))
def test_other_rounding_is_no_fault(name, seed):
    torch.manual_seed(seed)
    function, make = INNOCENT[name]
    assert mismatches(function, wide(function), make()) == []


@pytest.mark.parametrize("garbage", [0.5, -7e9, float("nan"), 2**40, True])
def test_uninitialised_memory_is_no_fault(garbage):
    x = torch.full((64,), garbage)
    assert mismatches(torch.empty_like, torch.clone, x) == []
    assert mismatches(lambda x: torch.empty_like(x) * 0, lambda x: x * 0, x) == []


WRITES = {
    "index_put": lambda index, x: x.new_zeros(4).index_put((index,), x),
    "scatter": lambda index, x: x.new_zeros(4).scatter_(0, index, x),
    "index_copy": lambda index, x: x.new_zeros(4).index_copy(0, index, x),
}


@pytest.mark.parametrize("name", WRITES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_any_of_the_writes_to_one_place_may_win_but_the_other_places_are_compared(name, dtype):
    write, arguments = WRITES[name], (torch.tensor([0, 1, 1, 3]), torch.tensor([5, 6, 7, 8], dtype=dtype))
    found = compare(Call(arguments, (), 2), write, lambda index, x: write(index.flip(0), x.flip(0)))
    assert (found.mismatches, found.excuses) == ([], {"undefined"})
    assert mismatches(write, lambda index, x: write(index, x.flip(0)), *arguments)


@pytest.mark.parametrize("shape", [(2**17 + 5,), (1, 3, 300, 300), (40, 4000)])
def test_every_element_of_a_large_result_moves_unless_all_are_exact(shape):
    x = torch.rand(shape, generator=torch.Generator().manual_seed(0)).transpose(0, -1) + 1
    with Jitter(0, 16).context():
        rounded, exact = x.exp(), x * 2
    assert torch.equal(exact, x * 2)
    assert (rounded != x.exp()).all()
    torch.testing.assert_close(rounded, x.exp(), rtol=1e-5, atol=0)


class Packed(torch.Tensor):
    """Gives a plain tensor when it is converted, as quantised weights may."""

    def __new__(cls, inner):
        packed = torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
        packed.inner = inner
        return packed

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        result = op(*tree_map_only(cls, lambda packed: packed.inner, args), **(kwargs or {}))
        converts = op.overloadpacket in (torch.ops.aten.to, torch.ops.aten._to_copy)
        return result if converts else tree_map_only(torch.Tensor, cls, result)


def test_a_large_subclass_moves_though_its_float64_twin_is_plain():
    x = torch.rand(2**17, generator=torch.Generator().manual_seed(0))
    packed = Packed(x)
    with Jitter(0, 16).context():
        rounded = packed.exp()
    assert (rounded.inner != x.exp()).all()
    torch.testing.assert_close(rounded.inner, x.exp(), rtol=1e-5, atol=0)


def test_a_wrong_value_beside_uninitialised_memory_is_a_fault():
    def cache(x):
        return torch.cat([x.sin(), x.new_empty(8)])

    (found,) = mismatches(cache, lambda x: torch.cat([x.sin() * 1.01, x * 1e30]), torch.randn(8))
    assert found.difference.worst < 8


def test_a_tiny_value_that_becomes_zero_is_a_fault_with_a_tolerance_that_shows_it():
    x = torch.full((8,), 1e-8)
    (found,) = mismatches(torch.expm1, lambda x: x.exp() - 1, x)
    with pytest.raises(AssertionError):
        eval(f"torch.testing.assert_close(x.exp() - 1, x.expm1(){found.difference.tolerance})")


def test_a_small_error_in_a_gradient_is_a_fault_behind_max_and_normalisation():
    def network(x, w, scale=1.0):
        h = F.conv1d(x, w).relu()
        h = h * scale + (h * (1 - scale)).detach()
        return F.layer_norm(h.amax(-1), (16,))

    torch.manual_seed(0)
    arguments = torch.randn(8, 4, 9), torch.randn(16, 4, 3, requires_grad=True)
    (found,) = mismatches(network, lambda x, w: network(x, w, 0.98), *arguments, backward=True)
    assert (found.difference.aspect, found.operands) == ("gradient", (("input", 1),))


def test_a_wrong_index_is_a_fault_where_nothing_is_tied():
    (found,) = mismatches(lambda x: (x * 1.1).argmax(), lambda x: x.t().argmax(), torch.arange(12.0).roll(5).view(3, 4))
    assert found.difference.aspect == "value"


@pytest.mark.parametrize("step", [0.1, 0.3, 0.07])
def test_a_step_that_one_op_takes_otherwise_on_the_same_inputs_is_no_tie(step):
    x = torch.arange(-500.0, 500.0) / 100
    (found,) = mismatches(lambda x: x // step, lambda x: (x / step).floor(), x)
    assert found.difference.aspect == "value"
    assert mismatches(lambda x: (x / 10) // step, lambda x: (x * 0.1) // step, 10 * x) == []


def test_other_random_numbers_are_only_a_suspicion():
    found = mismatches(lambda x: x + torch.rand_like(x), lambda x: x + torch.rand_like(x).flip(0), torch.randn(64))
    assert [item.difference.may_be_random for item in found] == [True]


@pytest.mark.parametrize("masked", [1, 100], ids=["one cell", "most cells"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_mask_is_no_yardstick_for_the_logits_beside_it(masked, dtype):
    torch.manual_seed(0)
    x, mask = torch.randn(128, dtype=dtype), torch.arange(128) < masked

    def logits(x):
        return (x * 1.1).masked_fill(mask, -1e9)

    assert mismatches(logits, wide(logits), x) == []
    (found,) = mismatches(logits, lambda x: logits(x) + 0.5, x)
    with pytest.raises(AssertionError):
        eval(f"torch.testing.assert_close(logits(x) + 0.5, logits(x){found.difference.tolerance})")
    eval(f"torch.testing.assert_close(wide(logits)(x), logits(x){found.difference.tolerance})")


def gated(x, up, down, share=1.0, rate=0.0):
    """With `share` of the gradient through its gate. Fused, it rounds only where a matrix product begins and ends."""
    for layer in range(len(up)):
        with torch.autocast("cpu", torch.bfloat16):
            value, gate = (F.layer_norm(x, (32,)) @ up[layer]).chunk(2, -1)
            if share is not None:
                value, gate = value.float(), gate.float() * share + (gate.float() * (1 - share)).detach()
            x = x + F.dropout(value * F.silu(gate), rate) @ down[layer]
    return x


@pytest.mark.parametrize("rate", [0.0, 0.1])
@pytest.mark.parametrize("seed", range(3))
def test_under_autocast_a_gradient_that_is_a_few_percent_wrong_is_a_fault(seed, rate):
    torch.manual_seed(seed)
    weights = [(torch.randn(4, 32, width) / 6).requires_grad_() for width in (64, 32)]

    def found(share):
        sides = (partial(gated, share=own, rate=rate) for own in (None, share))
        return mismatches(*sides, torch.randn(48, 32), *weights, backward=True)

    assert found(1.0) == []
    assert {(item.difference.aspect, item.difference.may_be_random) for item in found(0.95)} == {("gradient", False)}


def test_an_error_that_rounding_explained_once_needs_no_variation_again():
    runs, explained = [], Explained()
    function, make = INNOCENT["cancellation"]
    call = Call((make(),), (), 1)
    for _ in range(2):
        runs.clear()
        assert (
            compare(call, lambda x: runs.append(0) or function(x), wide(function), explained=explained).mismatches == []
        )
    assert len(runs) == 1


def kept(x, mask):
    return x * mask / 0.9


GENERATORS = {
    "fair": (lambda x: [kept(x, torch.rand_like(x) > 0.1) for _ in range(2)], None),
    "another rate": (lambda x: [kept(x, torch.rand_like(x) > 0.2) for _ in range(2)], "the mean"),
    "one mask for all rows": (lambda x: [kept(x, torch.rand_like(x[0]) > 0.1) for _ in range(2)], "along dimension"),
    "one mask for two ops": (lambda x: [kept(x, torch.rand_like(x) > 0.1)] * 2, "between two draws"),
    "one mask for all calls": (
        lambda x: [kept(x, torch.rand(x.shape, generator=torch.Generator().manual_seed(n)) > 0.1) for n in range(2)],
        "from call to call",
    ),
}


@pytest.mark.parametrize("name", GENERATORS)
def test_a_generator_is_judged_by_its_statistics(name):
    compiled, fault = GENERATORS[name]
    found = compare_draws(
        Call((torch.ones(64, 256),), (), 1), lambda x: [F.dropout(x, 0.1), F.dropout(x, 0.1)], compiled
    )
    details = " ".join(item.difference.detail for item in found.mismatches)
    assert fault in details if fault else not details
