"""Compile a hand-gesture classifier for a small radar sensor."""

import math

import torch
from torch import nn

CHIRPS, SAMPLES = 8, 16
GESTURES = ("swipe", "push", "circle", "none")


class RangeDoppler(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("taper", torch.hamming_window(SAMPLES))

    def forward(self, chirps):
        moving = chirps - chirps.mean(1, keepdim=True)
        ranges = torch.fft.rfft(moving * self.taper) / math.sqrt(SAMPLES)
        return torch.fft.fft(ranges, dim=1).abs().log1p()


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.front = RangeDoppler()
        self.features = nn.Sequential(nn.Conv2d(1, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU())
        self.head = nn.Linear(6, len(GESTURES))

    def forward(self, chirps):
        maps = self.features(self.front(chirps)[:, None])
        return self.head(maps.amax((2, 3))).softmax(-1)


def capture(speed):
    fast, slow = torch.arange(SAMPLES), torch.arange(CHIRPS)[:, None]
    return (0.9 * fast + speed * slow).cos()[None] + 0.1 * torch.randn(1, CHIRPS, SAMPLES)


def flash(model):
    program = torch.export.export(model, (capture(0.0),))
    return torch._inductor.aoti_compile_and_package(program, package_path="gesture.pt2")


@torch.no_grad()
def main():
    torch.manual_seed(0)
    sensor = torch._inductor.aoti_load_package(flash(Classifier().eval()))
    for speed in (0.2, 0.8, 1.5):
        chances = sensor(capture(speed))[0]
        print(f"speed {speed}: {GESTURES[chances.argmax()]} ({chances.max():.2f})")


if __name__ == "__main__":
    main()
