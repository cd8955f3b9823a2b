"""Two networks that train against each other, which amplifies any rounding."""

import torch
from torch import nn

torch.manual_seed(2)
maker = torch.compile(nn.Sequential(nn.Linear(4, 16), nn.LeakyReLU(0.2), nn.Linear(16, 2)))
judge = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 1))
optimisers = [torch.optim.Adam(net.parameters(), lr=0.05, betas=(0.5, 0.9)) for net in (judge, maker)]
for step in range(150):
    real, fake = torch.randn(32, 2).sign() + 0.1 * torch.randn(32, 2), maker(torch.randn(32, 4))
    losses = [
        nn.functional.softplus(judge(fake.detach())).mean() + nn.functional.softplus(-judge(real)).mean(),
        nn.functional.softplus(-judge(fake)).mean(),
    ]
    for optimiser, loss in zip(optimisers, losses, strict=True):
        optimiser.zero_grad()
        loss.backward(inputs=optimiser.param_groups[0]["params"])
    for optimiser in optimisers:
        optimiser.step()
    if step % 10 == 0:
        print(step, [round(loss.item(), 4) for loss in losses], fake.mean(0))
