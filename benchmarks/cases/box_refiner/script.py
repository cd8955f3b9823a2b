"""Learns to tighten the rough boxes that a detector proposes."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn

COLUMNS = {"left": 0, "top": 1, "right": 2, "bottom": 3}


@dataclass
class Settings:
    features: int = 12
    hidden: int = 32
    boxes: int = 40
    steps: int = 6
    lr: float = 3e-3


class Boxes(torch.Tensor):
    """An (n, 4) tensor whose columns can be read by name. Fields that the detector did not set read as None."""

    def __getattr__(self, name):
        if name in COLUMNS:
            return self[:, COLUMNS[name]].as_subclass(torch.Tensor)
        return None


def geometry(boxes):
    width, height = boxes.right - boxes.left, boxes.bottom - boxes.top
    return torch.stack([boxes.left + width / 2, boxes.top + height / 2, width.log(), height.log()], dim=1)


class Refiner(nn.Module):
    def __init__(self, settings):
        super().__init__()
        self.appearance = nn.Sequential(nn.Linear(settings.features, settings.hidden), nn.GELU())
        self.position = nn.Linear(4, settings.hidden)
        self.offsets = nn.Sequential(nn.LayerNorm(settings.hidden), nn.Linear(settings.hidden, 4))

    def forward(self, crops, proposals):
        seen = self.appearance(crops)
        rough = geometry(proposals)
        if proposals.confidence is not None:
            seen = seen * proposals.confidence[:, None]
        return rough + 0.1 * self.offsets(seen + self.position(rough))


def make_scene(settings):
    corner = torch.rand(settings.boxes, 2) * 0.5
    truth = torch.cat([corner, corner + 0.2 + 0.3 * torch.rand(settings.boxes, 2)], dim=1)
    error = 0.06 * (torch.rand_like(truth) - 0.5)
    crops = torch.cat([30 * error, torch.randn(settings.boxes, settings.features - 4)], dim=1)
    return crops, (truth + error).as_subclass(Boxes), truth.as_subclass(Boxes)


def main():
    settings = Settings()
    torch.manual_seed(0)
    model = torch.compile(Refiner(settings))
    optimizer = torch.optim.Adam(model.parameters(), lr=settings.lr)
    for step in range(settings.steps):
        crops, proposals, truth = make_scene(settings)
        loss = F.smooth_l1_loss(model(crops, proposals), geometry(truth), beta=0.05)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.5f}")


if __name__ == "__main__":
    main()
