"""Lower a doorbell camera's visitor detector, which treats dark frames differently, to core operators."""

import torch
import torch.nn.functional as F
from torch import nn

SIDE, DUSK = 12, 0.25


def night_look(frame):
    luma = (frame * torch.tensor([0.3, 0.59, 0.11]).view(1, 3, 1, 1)).sum(1, keepdim=True)
    smooth = F.avg_pool2d(luma, 3, stride=1, padding=1)
    return (4 * smooth).clamp(0, 1).repeat(1, 3, 1, 1)


def day_look(frame):
    return frame.clamp_min(1e-4).pow(0.8)


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(
            nn.Conv2d(3, 8, 3, stride=2), nn.BatchNorm2d(8), nn.Hardswish(), nn.Conv2d(8, 8, 3), nn.ReLU()
        )
        self.visitor = nn.Linear(8, 1)
        self.box = nn.Linear(8, 4)

    def forward(self, frame):
        frame = torch.cond(frame.mean() < DUSK, night_look, day_look, (frame,))
        features = self.trunk(2 * frame - 1).mean((2, 3))
        return self.visitor(features).sigmoid(), self.box(features).sigmoid() * SIDE


def snapshot(light):
    return light * torch.rand(1, 3, SIDE, SIDE)


def lower(model):
    program = torch.export.export(model, (snapshot(1.0),))
    core = program.run_decompositions()
    print(f"{len(program.graph.nodes)} nodes became {len(core.graph.nodes)}")
    return core.module()


@torch.no_grad()
def main():
    torch.manual_seed(0)
    detector = lower(Detector().eval())
    for hour, light in ((12, 1.0), (18, 0.6), (23, 0.1)):
        chance, box = detector(snapshot(light))
        print(f"{hour}:00 visitor {chance.item():.2f} at {box[0].round().tolist()}")


if __name__ == "__main__":
    main()
