"""A residual image classifier with batch norm, pooling and label smoothing."""

import torch
import torch.nn.functional as F
from settings import args, autocast, dtype, results
from torch import Tensor, nn


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolve = nn.Sequential(nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width))
        self.squeeze = nn.Conv2d(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        y = F.hardswish(self.convolve(x))
        return F.relu(x + y * self.squeeze(y.mean((2, 3), keepdim=True)).sigmoid())


stem = [nn.Conv2d(3, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
head = [nn.AvgPool2d(2), nn.Flatten(), nn.Dropout(args.dropout), nn.Linear(16 * 16, 10)]
model = nn.Sequential(*stem, Residual(16), *head).to(dtype)
compiled = torch.compile(model)
optimiser = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
for step in range(args.steps or 4):
    images, labels = torch.randn(8, 3, 16, 16).to(dtype), torch.randint(10, (8,))
    if args.steps:  # With nothing to learn, a long run ends with dead ReLUs and no gradients.
        images[torch.arange(8), 0, labels] += 1
    with autocast():
        scores = compiled(images)
        loss = F.cross_entropy(scores, labels, label_smoothing=0.1)
    loss.backward()
    optimiser.step()
    optimiser.zero_grad()
    results.append(scores.detach())
    print(step, f"{loss.item():.4f}")
