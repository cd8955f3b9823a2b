"""Package a frequency-domain echo suppressor for a conference speaker and try it on a few frames."""

import torch
from torch import nn

FRAME, BINS, BATCH = 32, 17, 4


class PathEstimator(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(2 * BINS, 24), nn.Tanh())
        self.gain = nn.Linear(24, BINS)

    def forward(self, near_level, far_level):
        return self.gain(self.body(torch.cat([near_level, far_level], -1).log1p())).sigmoid()


class Canceller(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(FRAME))
        self.path = PathEstimator()

    def forward(self, microphone, loudspeaker):
        near = torch.fft.rfft(microphone * self.window)
        far = torch.fft.rfft(loudspeaker * self.window)
        echo = far * self.path(near.abs(), far.abs())
        cleaned = torch.fft.irfft(near - echo, n=FRAME)
        return cleaned.clamp(-1, 1)


def record():
    loudspeaker = 0.3 * torch.randn(BATCH, FRAME)
    speech = 0.1 * torch.randn(BATCH, FRAME)
    return speech + 0.5 * loudspeaker.roll(1, -1), loudspeaker


def build(model):
    program = torch.export.export(model, record())
    path = torch._inductor.aoti_compile_and_package(program, package_path="canceller.pt2")
    return torch._inductor.aoti_load_package(path)


@torch.no_grad()
def main():
    torch.manual_seed(0)
    canceller = build(Canceller().eval())
    for block in range(3):
        microphone, loudspeaker = record()
        ratio = microphone.square().mean() / canceller(microphone, loudspeaker).square().mean()
        print(f"block {block}: {10 * ratio.log10():.1f} dB quieter")


if __name__ == "__main__":
    main()
