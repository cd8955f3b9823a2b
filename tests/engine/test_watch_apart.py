"""The watch on graphs that reach outside themselves, and how it spends its checks."""

import re

import pytest

from tests.engine.scripts import replacing
from tests.engine.watching import manifest, script, watched

__all__ = ["watched"]

CUSTOM_OPS = """
import torch._inductor.decomposition
calls = []

@torch.library.custom_op("taped::noisy", mutates_args=())
def noisy(x: torch.Tensor) -> torch.Tensor:
    calls.append(x)
    return x * len(calls)

noisy.register_fake(torch.empty_like)
weight = torch.ones(3, requires_grad=True)

def step(x):
    first, second = noisy(torch.nn.functional.mish(x)), noisy(x + 9)
    return (first * weight + second).sum()
"""
WRONG_MISH = """
torch._inductor.decomposition.decompositions[torch.ops.aten.mish.default] = lambda x: x.tanh()
torch._inductor.decomposition.fast_random_decomps.cache_clear()
"""
RUN = """
fast = torch.compile(step, backend="aot_eager_decomp_partition")
for _ in range(3):
    fast(torch.rand(3) + 1).backward()
print("calls", len(calls))
"""


def test_a_graph_with_custom_ops_is_checked_without_calling_them(engine, watched):
    output = watched(CUSTOM_OPS, RUN, options=", overhead=1")
    assert "calls 6" in output
    assert "3 compared with eager, and 3 in gradients too. No fault showed" in output


def test_a_fault_that_only_a_custom_op_is_given_is_captured(engine, watched):
    output = watched(CUSTOM_OPS, WRONG_MISH, RUN)
    [capture] = engine.captures() or [pytest.fail(output)]
    assert "calls 6" in output
    [graph] = manifest(capture)["finding"]["graphs"]
    assert "mish" in str(graph["steps"])
    assert ("noisy" in str(graph["steps"]), graph["approximated"]) == (False, [])


def on_two_ranks(engine, watched, way):
    (folder := engine.folder / way).mkdir()
    text = script("tensor_parallel.py").replace("tuple(sys.argv[1:])", repr((str(folder), way)))
    output = watched(text, is_on=False)
    assert engine.last.passed, output
    return output, sorted(re.findall(r"rank \d loss \S+", output)), list(folder.glob("captures/*.zip"))


def test_shards_and_exchanges_are_checked_with_no_other_rank(engine, watched):
    _, plain, _ = on_two_ranks(engine, watched, "unwatched")
    output, losses, captures = on_two_ranks(engine, watched, "sound")
    assert (len(losses), losses, captures) == (6, plain, [])
    assert output.count("6 compared with eager, and 3 in gradients too. No fault showed") == 2, output


def test_a_wrong_gradient_of_a_shard_is_captured_as_plain_operators(engine, watched):
    output, _, captures = on_two_ranks(engine, watched, "broken")
    assert len(captures) == 1, output
    found = manifest(captures[0])
    [graph] = found["finding"]["graphs"]
    assert (found["sighting"]["difference"]["aspect"], graph["approximated"]) == ("gradient", [])
    assert "tanh" in str(graph["steps"])
    assert "c10d" not in str(graph["steps"])


def test_a_jump_draws_a_check_at_once(engine, watched):
    wrong = replacing("torch.erf", "return args[0].erf() * (1 + (args[0] > 50))")
    loop = "for step in range(2, 60):\n    fn(torch.full((3,), float(step)))"
    watched(wrong, "fn = torch.compile(lambda x: torch.erf(x), backend=backend)", loop, options=", overhead=1e-6")
    assert [manifest(path)["sighting"]["call"] for path in engine.captures()] == [50]


def test_a_graph_is_still_scanned_after_its_capture(engine, watched):
    wrong = replacing("torch.erf", "return torch.where(args[0] >= 7, torch.nan, args[0].erf() + 1)")
    loop = "for step in range(10):\n    fn(torch.full((3,), float(step)))"
    output = watched(wrong, "fn = torch.compile(lambda x: torch.erf(x), backend=backend)", loop)
    assert sorted(manifest(path)["sighting"]["call"] for path in engine.captures()) == [1, 8]
    assert "10 were scanned" in output
    assert "That is 20%, with at most 6 in a row left out. 3 scan(s) found NaN" in output


def test_an_error_that_only_eager_raises_is_captured(engine, watched):
    lenient = replacing("torch.index_select", "return args[0][args[2].clamp(max=1)]")
    call = "torch.compile(lambda x, i: torch.index_select(x, 0, i), backend=backend)(torch.ones(2), torch.tensor([5]))"
    output = watched(lenient, call)
    [capture] = engine.captures() or [pytest.fail(output)]
    report = engine.run(capture)
    assert (report.accuracy.aspect, report.repro.verified) == ("error", True)


def test_a_check_that_might_not_fit_is_skipped_and_counted(engine, watched):
    output = watched("""
        import torchrepro_watch.checking.room
        torchrepro_watch.checking.room.free_bytes = lambda device: 2**26
        torch.compile(lambda x: (x[:, None] * x).sum(), backend="aot_eager")(torch.ones(2**12 + 1))
    """)
    assert "Nothing was compared" in output
    assert "1 run(s) whose check might not have fitted in memory" in output


@pytest.mark.gpu
@pytest.mark.parametrize("way", ["foreach", "dropout", "bfloat16", "CUDA graphs", "FSDP2"])
def test_on_a_gpu_a_watched_training_is_compared_and_stays_the_same(engine, watched, way):
    if not engine.interpreter.facts.cuda:
        pytest.skip("needs a GPU")
    text = script("on_a_device.py").replace('"WAY"', repr(way)).replace('"DEVICE"', '"cuda"')
    without, output = watched(text, is_on=False), watched(text, options=", overhead=1")
    assert re.findall("losses .*", output) == re.findall("losses .*", without) != []
    assert re.search(r", [1-9]\d* compared with eager", output), output
    assert (engine.captures(), "torchrepro: warning" in output) == ([], False)
