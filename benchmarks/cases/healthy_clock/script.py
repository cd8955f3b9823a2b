"""A live activity meter whose memory fades with the time that has passed."""

import time
from datetime import datetime

import torch
from torch import nn


class Meter(nn.Module):
    def __init__(self, channels, half_life):
        super().__init__()
        self.half_life = half_life
        self.register_buffer("level", torch.zeros(channels))

    def forward(self, events, elapsed):
        self.level.mul_(torch.exp2(-elapsed / self.half_life)).add_(events.abs().mean(0))
        return self.level / self.level.sum()


def main():
    torch.manual_seed(0)
    meter = Meter(8, half_life=0.5)
    update = torch.compile(meter)
    started = previous = time.monotonic()
    for _ in range(5):
        now = time.monotonic()
        shares = update(torch.randn(16, 8), torch.tensor(now - previous))
        previous = now
        print(f"{datetime.now():%H:%M:%S.%f} level {meter.level.sum():.4f}, busiest {shares.argmax().item()}")
    print(f"{80 / (time.monotonic() - started):.1f} events/s")


if __name__ == "__main__":
    main()
