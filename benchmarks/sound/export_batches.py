"""A convolutional model exported for any batch size, decomposed, saved to memory and used."""

import io

import torch
from torch import nn

torch.manual_seed(8)
model = nn.Sequential(nn.Conv1d(2, 6, 3), nn.BatchNorm1d(6), nn.SiLU(), nn.AdaptiveAvgPool1d(1), nn.Flatten()).eval()
batch = torch.export.Dim("batch", max=64)
program = torch.export.export(model, (torch.randn(4, 2, 20),), dynamic_shapes=({0: batch},)).run_decompositions()
torch.export.save(program, file := io.BytesIO())
print(f"{len(file.getvalue())} bytes, {len(program.graph.nodes)} nodes")
shipped = torch.export.load(io.BytesIO(file.getvalue())).module()
for size in (1, 7, 64):
    print(shipped(torch.randn(size, 2, 20)).mean().item())
