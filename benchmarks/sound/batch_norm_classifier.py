"""Convolutions with batch norm under autocast, an average of the weights, and an accuracy in each epoch."""

import torch
from torch import nn

torch.manual_seed(1)
model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(36, 3))
average = torch.optim.swa_utils.AveragedModel(model)
optimiser = torch.optim.Adam(model.parameters(), lr=0.02)
images, labels = torch.randn(96, 1, 8, 8), torch.randint(3, (96,))
compiled = torch.compile(model)
for epoch in range(8):
    right = 0
    for x, y in torch.utils.data.DataLoader(list(zip(images, labels, strict=True)), batch_size=16, shuffle=True):
        with torch.autocast("cpu", torch.bfloat16):
            logits = compiled(x)
        nn.functional.cross_entropy(logits.float(), y).backward()
        optimiser.step()
        optimiser.zero_grad()
        right += int((logits.argmax(1) == y).sum())
    average.update_parameters(model)
    print(f"epoch {epoch}: accuracy {right / 96:.1%}")
