"""Export a sleep-stage tagger for a wristband, for nights of any length."""

import torch
from torch import nn
from torch.export import Dim

SIGNALS, WIDTH = 3, 8
STAGES = ("awake", "light", "deep", "dreaming")


class Stager(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("usual", torch.tensor([60.0, 14.0, 0.2]))
        self.register_buffer("spread", torch.tensor([8.0, 2.0, 0.2]))
        self.local = nn.Sequential(nn.Conv1d(SIGNALS, WIDTH, 3, padding=1), nn.ELU())
        self.memory = nn.GRU(WIDTH, WIDTH, batch_first=True)
        self.norm = nn.LayerNorm(WIDTH)
        self.stages = nn.Linear(WIDTH, len(STAGES))

    def forward(self, night):
        scaled = (night - self.usual) / self.spread
        local = self.local(scaled.transpose(1, 2)).transpose(1, 2)
        context, _ = self.memory(local)
        return self.stages(self.norm(local + context)).log_softmax(-1)


def recording(epochs):
    pulse = 60 + 8 * torch.randn(1, epochs)
    breath = 14 + 2 * torch.randn(1, epochs)
    return torch.stack([pulse, breath, 0.4 * torch.rand(1, epochs)], -1)


def export_for_band(model):
    epochs = Dim("epochs", min=4, max=960)
    return torch.export.export(model, (recording(6),), dynamic_shapes={"night": {1: epochs}}).module()


@torch.no_grad()
def main():
    torch.manual_seed(0)
    stager = export_for_band(Stager().eval())
    for epochs in (6, 10, 16):
        counts = stager(recording(epochs))[0].argmax(-1).bincount(minlength=len(STAGES))
        print(dict(zip(STAGES, counts.tolist(), strict=False)))


if __name__ == "__main__":
    main()
