"""Classifies gestures from a wristband: raw recordings on new devices, summaries on old ones."""

import argparse

import torch
import torch.nn.functional as F
from torch import nn

CHANNELS, GESTURES = 6, 5


def summarise(signal):
    """Old devices send one value per channel, with no time axis."""
    try:
        level = signal.mean(dim=2)
        swing = signal.amax(dim=2) - signal.amin(dim=2)
    except IndexError:
        level, swing = signal, torch.zeros_like(signal)
    return torch.cat([level, swing], dim=1)


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, 2 * width)
        self.down = nn.Linear(width, width)

    def forward(self, x):
        value, gate = self.up(self.norm(x)).chunk(2, dim=-1)
        return x + self.down(value * F.silu(gate))


class Reader(nn.Module):
    def __init__(self, width, depth):
        super().__init__()
        self.stem = nn.Linear(2 * CHANNELS, width)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(depth)))
        self.head = nn.Linear(width, GESTURES)

    def forward(self, signal):
        features = summarise(torch.tanh(signal / 4))
        return self.head(self.blocks(self.stem(features)))


def uploads(count, batch):
    poses = torch.randn(GESTURES, CHANNELS) * 2
    for index in range(count):
        labels = torch.randint(GESTURES, (batch,))
        signal = poses[labels].unsqueeze(-1) + torch.randn(batch, CHANNELS, 20)
        device = "band-1" if index % 4 == 3 else "band-2"
        yield device, signal.mean(-1) if device == "band-1" else signal, labels


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--width", type=int, default=24)
    parser.add_argument("--depth", type=int, default=2)
    parser.add_argument("--uploads", type=int, default=8)
    args = parser.parse_args()

    torch.manual_seed(0)
    model = torch.compile(Reader(args.width, args.depth))
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3)
    for device, signal, labels in uploads(args.uploads, batch=16):
        logits = model(signal)
        loss = F.cross_entropy(logits, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"{device}: loss {loss.item():.4f}, accuracy {(logits.argmax(-1) == labels).float().mean():.2f}")


if __name__ == "__main__":
    main()
