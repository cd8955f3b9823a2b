"""Compile a vibration monitor that compares each reading with the average of those before it."""

import torch
from torch import nn

AXES, SAMPLES, FEATURES = 3, 16, 12


class Baseline(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", 0.1 * torch.randn(FEATURES))
        self.register_buffer("readings", torch.ones(1))

    def forward(self, features):
        self.total.add_(features)
        self.readings.add_(1)
        return features - self.total / self.readings


class Monitor(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Sequential(nn.Flatten(0), nn.Linear(AXES * SAMPLES, FEATURES), nn.Softplus())
        self.baseline = Baseline()
        self.wear = nn.Linear(FEATURES, 2)

    def forward(self, vibration):
        centred = vibration - vibration.mean(-1, keepdim=True)
        drift = self.baseline(self.encode(centred))
        return self.wear(drift), drift.abs().amax()


def reading(hour):
    phase = torch.linspace(0, 12, SAMPLES) + torch.rand(AXES, 1)
    return phase.sin() * (1 + 0.1 * hour) + 0.05 * torch.randn(AXES, SAMPLES)


def deploy(model):
    program = torch.export.export(model, (reading(0),))
    path = torch._inductor.aoti_compile_and_package(program, package_path="monitor.pt2")
    return torch._inductor.aoti_load_package(path)


@torch.no_grad()
def main():
    torch.manual_seed(0)
    monitor = deploy(Monitor().eval())
    for hour in range(6):
        wear, peak = monitor(reading(hour))
        print(f"hour {hour}: inner race {wear[0]:+.3f}, outer race {wear[1]:+.3f}, peak drift {peak:.3f}")


if __name__ == "__main__":
    main()
