"""Gaussian-process smoothing of a temperature probe."""

import torch

LENGTH_SCALE, JITTER = 0.35, 1e-5


def kernel(a, b):
    distance = (a[:, None] - b[None, :]) / LENGTH_SCALE
    return torch.exp(-0.5 * distance * distance)


@torch.compile
def fit(times, readings, grid):
    gram = kernel(times, times) + JITTER * torch.eye(len(times))
    weights = torch.linalg.solve(gram, readings - readings.mean())
    return weights, (kernel(grid, times) * weights).sum(-1) + readings.mean()


def main():
    torch.manual_seed(0)
    grid = torch.linspace(0, 1, 16)
    for probe in range(3):
        times = torch.rand(48).sort().values
        readings = 20 + 3 * torch.sin(5 * times) + 0.1 * torch.randn(48)
        weights, curve = fit(times, readings, grid)
        print(f"probe {probe}: largest weight {weights.abs().max():.1f}, peak {curve.max():.3f}")


if __name__ == "__main__":
    main()
