"""What the printer writes computes what the graph computed."""

import random
from collections import Counter

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

from benchmarks import printing
from torchrepro_minify.candidates.graph.data import DataStore
from torchrepro_minify.candidates.graph.inputs import DECODE, Constructors
from torchrepro_minify.candidates.graph.polish import polished, recycled
from torchrepro_minify.candidates.graph.program import Program, Step, Tensor, program_from, value_from
from torchrepro_minify.candidates.graph.render import GraphSketch
from torchrepro_minify.candidates.setup import Setup
from torchrepro_minify.candidates.text import with_imports
from torchrepro_minify.probe.printing.capture import Capture
from torchrepro_minify.probe.printing.tensors import Keeper
from torchrepro_minify.wire.graphs import StoredGraph, StoredStep, StoredValue


def in_place(x):
    y = x.clone()
    y[0] = 1
    y[1:, ::2] += x[1:, ::2]
    y *= 2
    torch._foreach_mul_([y], 3.0)
    return y.relu_()


def with_contexts(x):
    with torch.no_grad():
        y = x.exp()
    with torch.autocast("cpu"):
        return y @ x.T


class Twice(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        return gradient * 2


class Checkpointed(nn.Sequential):
    def forward(self, x):
        return checkpoint(self[0], x, use_reentrant=False)


@torch.compiler.nested_compile_region
def region(x, y):
    return (x * y).sin()


IMAGE, ROWS, TOKENS = (2, 4, 8, 8), (4, 8), (2, 5, 8)
CASES = {
    "linear": (lambda: nn.Sequential(nn.Linear(8, 4), nn.GELU("tanh"), nn.LayerNorm(4), nn.Dropout(0.5)), ROWS),
    "convolution": (
        lambda: nn.Sequential(nn.Conv2d(4, 4, 3, padding=1, padding_mode="reflect"), nn.BatchNorm2d(4)),
        IMAGE,
    ),
    "transposed": (lambda: nn.Sequential(nn.ConvTranspose2d(4, 4, 2), nn.GroupNorm(2, 4), nn.PReLU()), IMAGE),
    "pooling": (
        lambda: nn.Sequential(nn.MaxPool2d(2), nn.AvgPool2d(2, ceil_mode=True), nn.AdaptiveAvgPool2d(1)),
        IMAGE,
    ),
    "resampling": (lambda: nn.Sequential(nn.Upsample(scale_factor=1.5, mode="bilinear"), nn.PixelShuffle(2)), IMAGE),
    "activations": (
        lambda: nn.Sequential(nn.SiLU(), nn.Mish(), nn.ELU(), nn.Softplus(), nn.Hardswish(), nn.GLU()),
        ROWS,
    ),
    "norms": (lambda: nn.Sequential(nn.InstanceNorm2d(4), nn.RMSNorm(8), nn.LocalResponseNorm(2), nn.Unfold(2)), IMAGE),
    "encoder": (lambda: nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), TOKENS),
    "cell": (lambda: nn.LSTMCell(8, 3), ROWS),
    "attention": (lambda: lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True), IMAGE),
    "operators": (lambda: lambda x: (-2 * 2 ** (x > 0) - -x // 0.3 % 2, ~(x < 0) ^ (x >= 1), 1 / abs(x) @ x.mT), ROWS),
    "indexing": (lambda: lambda x: (x[..., None, 1:-1:2], x[[0, 2], -1], x[x.argmax(0)], x[(0, 1),]), ROWS),
    "tuples": (lambda: lambda x: (x.max(1).values, *x.split([3, 5], 1), x.sort(descending=True)[1]), ROWS),
    "factories": (lambda: lambda x: x + torch.arange(8, dtype=torch.float64, device=x.device) + torch.eye(4, 8), ROWS),
    "infinity": (lambda: lambda x: x.masked_fill(x > 0, float("-inf")).clamp(max=float("inf")).softmax(0), ROWS),
    "namespaces": (lambda: lambda x: (torch.linalg.norm(x), torch.fft.rfft(x).real, torch.special.entr(x.abs())), ROWS),
    "strings": (lambda: lambda x: torch.einsum("ij,kj->ik", x, x).div(3, rounding_mode="floor"), ROWS),
    "losses": (lambda: lambda x: F.cross_entropy(x, x.argmin(1), label_smoothing=0.1) + F.huber_loss(x, -x), ROWS),
    "layout": (lambda: lambda x: x.contiguous(memory_format=torch.channels_last).to(torch.bfloat16), IMAGE),
    "aten": (lambda: lambda x: torch.ops.aten.add.Tensor(x, x, alpha=2), ROWS),
    "random": (lambda: lambda x: x[torch.randperm(4)] + torch.rand_like(x), ROWS),
    "in place": (lambda: in_place, ROWS),
    "contexts": (lambda: with_contexts, ROWS),
    "checkpoint": (lambda: lambda x: checkpoint(lambda y: y.sin() * x, x.cos(), use_reentrant=False), ROWS),
    "autograd function": (lambda: lambda x: Twice.apply(x).sin(), ROWS),
    "numbers in a checkpoint": (lambda: Checkpointed(nn.LayerNorm(8)), ROWS),
    "one region twice": (lambda: lambda x: region(x, x.cos()) + region(x, x.exp()), ROWS),
    "data": (lambda: lambda x: x.data.exp() * x, ROWS),
    "sizes": (lambda: lambda x: x.view(x.size(0) * 2, -1).sum(1) / x.size(1) ** 0.5, ROWS),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_the_printed_program_computes_what_the_graph_did(name, dynamic, tmp_path):
    torch._dynamo.reset()
    torch.manual_seed(0)
    make, shape = CASES[name]
    kept = {}

    def backend(graph, _inputs):
        capture = Capture(graph, {}, [])

        def run(*arguments):
            kept["record"] = capture.describe(arguments, Keeper(str(tmp_path)))
            torch.manual_seed(1)
            kept["expected"] = graph(*arguments)
            return kept["expected"]

        return run

    torch.compile(make(), backend=backend, fullgraph=True, dynamic=dynamic)(torch.randn(shape, requires_grad=True))
    program = program_from(kept["record"], Setup())
    for form in (program, polished(program), recycled(program)):
        text = GraphSketch(form, DataStore(tmp_path), final=True).noting()
        assert "torch._C" not in text
        exec(text, names := {})
        names["note"] = lambda *_: None
        arguments = next(names["calls"]())
        torch.manual_seed(1)
        actual = names["fn"](*arguments)
        actual = actual if isinstance(actual, tuple) else (actual,)
        torch.testing.assert_close(actual, tuple(kept["expected"]), rtol=0, atol=0, check_stride=True, equal_nan=True)
        assert [value.requires_grad for value in actual] == [value.requires_grad for value in kept["expected"]]


TENSORS = {
    "transposed": lambda: torch.randn(3, 5).t(),
    "channels last": lambda: torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last),
    "sliced": lambda: torch.randn(6, 8)[1:, 2::2],
    "expanded": lambda: torch.randn(1, 4).expand(3, 4),
    "scalar": lambda: torch.tensor(0.1),
    "special values": lambda: torch.tensor([float("nan"), float("-inf"), 1e-30]),
    "bfloat16": lambda: torch.randn(5).bfloat16(),
    "mask": lambda: torch.rand(7) > 0.5,
    "small integers": lambda: torch.randint(-5, 5, (4,), dtype=torch.int8),
    "complex": lambda: torch.randn(3, dtype=torch.complex64),
    "empty": lambda: torch.zeros(0, 3),
    "large": lambda: torch.randn(20, 20, dtype=torch.float64),
    "parameter": lambda: nn.Parameter(torch.randn(3, 2).t()),
}


@pytest.mark.parametrize("name", TENSORS)
@pytest.mark.parametrize("with_data", [True, False])
def test_an_input_keeps_its_layout_and_if_need_be_its_values(name, with_data, tmp_path):
    tensor = TENSORS[name]()
    value = value_from((Keeper(str(tmp_path)) if with_data else Keeper(str(tmp_path), 0)).describe(tensor))
    exec(
        with_imports(f"{DECODE}\nmade = {Constructors(DataStore(tmp_path), final=True).expression(value)}"), names := {}
    )
    made = names["made"]
    for fact in (
        type,
        torch.Tensor.size,
        torch.Tensor.stride,
        torch.Tensor.storage_offset,
        lambda t: (t.dtype, t.requires_grad),
    ):
        assert fact(made) == fact(tensor)
    if with_data:
        torch.testing.assert_close(made, tensor, rtol=0, atol=0, equal_nan=True)


def test_inputs_of_different_dtypes_still_share_their_storage(tmp_path):
    block, keeper = torch.randn(4, 8), Keeper(str(tmp_path))
    given = {"a": block[:, :4], "b": block[:, 2:6].view(torch.int32)}
    values = {name: value_from(keeper.describe(tensor)) for name, tensor in given.items()}
    exec(with_imports("\n".join(Constructors(DataStore(tmp_path), final=True).assignments(values))), names := {})
    torch.testing.assert_close({name: names[name] for name in given}, given, rtol=0, atol=0, check_stride=True)
    names["a"].zero_()
    assert names["b"][:, :2].eq(0).all()


def test_a_memory_repro_does_not_keep_every_intermediate_alive():
    steps = tuple(Step(f"v{i}", f"{f'v{i - 1}' if i else 'x'}.sin()") for i in range(9))
    program = Program(("x",), ((Tensor((2,), (1,)),),), steps, ("v8",))
    text = GraphSketch(program, DataStore(None)).measuring(lambda sides: sides.call)
    assert text.count("a = a.sin()") == 7


def test_a_repro_reads_like_one_written_by_hand(tmp_path):
    codes = {"add_1": "l_x_ + 1", "cumsum_7": "add_1.cumsum(-1)"}
    steps = [StoredStep(name, code, False, (), (), True, writes=False) for name, code in codes.items()]
    record = StoredGraph([[StoredValue("l_x_", shape=(2, 3), stride=(3, 1))]], steps, ["cumsum_7"], [])
    text = GraphSketch(polished(program_from(record, Setup())), DataStore(tmp_path))
    assert "def fn(x):\n    return (x + 1).cumsum(-1)\n" in text.plain()


@pytest.mark.slow
def test_a_seeded_handful_of_torchs_own_samples_come_back_equal(tmp_path):
    every = list(printing.samples(seed=0))
    chosen = random.Random(0).sample(every, 12) + [item for item in every if item[1].startswith(("cond", "while_loop"))]
    outcomes = Counter(printing.round_trip(sample, tmp_path) for _, _, sample in chosen)
    assert set(outcomes) <= {printing.EQUAL, printing.NOT_WHOLE}
    assert outcomes[printing.EQUAL] >= 8
