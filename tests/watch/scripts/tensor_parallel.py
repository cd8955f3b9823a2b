"""Two ranks train under tensor parallelism. With `broken`, the compiler gets the gradient of tanh wrong."""

import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import _functional_collectives as functional
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import torchrepro_watch

BREAK = """
import torch._inductor.decomposition
table = torch._inductor.decomposition.decompositions
table[torch.ops.aten.tanh_backward.default] = lambda gradient, y: gradient * (1 - y)
torch._inductor.decomposition.fast_random_decomps.cache_clear()
"""


def train(rank, folder, way):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    watch = torchrepro_watch.watch(f"{folder}/captures", overhead=1) if way != "unwatched" else None
    exec(BREAK * (way == "broken"))
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 8))
    mesh = dist.device_mesh.init_device_mesh("cpu", (2,))
    parallelize_module(model, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})
    fast = torch.compile(model, backend="aot_eager_decomp_partition")
    mean = torch.compile(lambda x: functional.all_reduce(x.sin(), "avg", dist.group.WORLD).cos(), backend="aot_eager")
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        loss = fast(torch.randn(4, 8, requires_grad=True)).square().mean()
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        print(f"rank {rank} loss {mean(loss.detach() + rank).item()!r}\n", end="", flush=True)
    if watch:
        watch.stop()
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.start_processes(train, tuple(sys.argv[1:]), 2, start_method="fork")
