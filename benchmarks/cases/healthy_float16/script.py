"""Half-precision loudness normalisation in front of an audio model."""

import torch
from torch import nn


class Leveller(nn.Module):
    def __init__(self, bands):
        super().__init__()
        self.gain = nn.Parameter(1 + 0.1 * torch.randn(bands))

    def forward(self, frames):
        level = torch.sqrt((frames * frames).mean(-1, keepdim=True) + 1e-4)
        scaled = frames / level * self.gain
        squashed = 2 * torch.sigmoid(2 * scaled) - 1
        return squashed, (scaled - squashed).abs().mean(-1)


def main():
    torch.manual_seed(0)
    leveller = torch.compile(Leveller(64).half())
    with torch.no_grad():
        for volume in (0.05, 4.0, 90.0):
            frames = (volume * torch.randn(32, 64)).half()
            output, clipped = leveller(frames)
            print(f"volume {volume}: rms {output.float().square().mean().sqrt():.4f}, clipped {clipped.mean():.4f}")


if __name__ == "__main__":
    main()
