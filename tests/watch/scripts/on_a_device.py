"""A short training in one of the ways that are usual on a GPU. `WAY` and `DEVICE` are put in by the test."""

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard

way, device = "WAY", "DEVICE"
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Dropout(0.2 * (way == "dropout")), nn.Linear(64, 32)).to(device)
model.compile(mode="reduce-overhead" if way == "CUDA graphs" else None)
whole = nn.Sequential(model)
if way == "FSDP2":
    dist.init_process_group(store=dist.HashStore(), rank=0, world_size=1)
    fully_shard(whole, mesh=dist.device_mesh.init_device_mesh(device, (1,)))
optimiser = torch.optim.AdamW(whole.parameters(), foreach=True)
step = torch.compile(optimiser.step) if way == "foreach" else optimiser.step
losses = []
for _ in range(6):
    with torch.autocast(device, torch.bfloat16, enabled=way == "bfloat16"):
        loss = whole(torch.randn(16, 32, device=device)).float().square().mean()
    loss.backward()
    step()
    optimiser.zero_grad()
    losses.append(loss.item())
print("losses", losses, torch.rand((), device=device).item())
