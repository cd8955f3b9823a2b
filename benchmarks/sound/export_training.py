"""An exported program with dropout that is then trained."""

import torch
from torch import nn

torch.manual_seed(10)
model = nn.Sequential(nn.Linear(6, 12), nn.Dropout(0.2), nn.ReLU(), nn.Linear(12, 1))
exported = torch.export.export(model, (torch.randn(16, 6),)).module()
optimiser = torch.optim.SGD(exported.parameters(), lr=0.05)
for step in range(10):
    x = torch.randn(16, 6)
    loss = (exported(x) - x[:, :1]).square().mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    print(step, loss.item())
