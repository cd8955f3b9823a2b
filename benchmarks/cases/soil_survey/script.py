"""Estimates soil carbon from spectra, and scores a held-out field after each epoch."""

import logging

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

logging.basicConfig(level=logging.INFO, format="%(message)s")
log = logging.getLogger("soil")

BANDS = 32


def survey(rng, samples):
    carbon = rng.uniform(0.5, 6.0, samples)
    dip = np.exp(-(np.linspace(-3, 3, BANDS) ** 2))
    spectra = 0.8 - 0.08 * carbon[:, None] * dip + rng.normal(0, 0.02, (samples, BANDS))
    return spectra.astype(np.float32), carbon.astype(np.float32)


class Calibration:
    def __init__(self, spectra):
        self.centre = spectra.mean(axis=0)
        self.spread = spectra.std(axis=0) + np.float32(1e-6)

    def apply(self, spectra):
        return (spectra - torch.from_numpy(self.centre)) / torch.from_numpy(self.spread)


class Estimator(nn.Module):
    def __init__(self, calibration, hidden=24):
        super().__init__()
        self.calibration = calibration
        self.body = nn.Sequential(nn.Linear(2 * BANDS - 1, hidden), nn.Tanh(), nn.Linear(hidden, 1))

    def forward(self, spectra):
        x = self.calibration.apply(spectra)
        slopes = x[:, 1:] - x[:, :-1]
        return F.softplus(self.body(torch.cat([x, slopes], dim=1))).squeeze(1)


def train_epoch(model, optimizer, spectra, carbon):
    losses = []
    for x, y in zip(torch.from_numpy(spectra).split(32), torch.from_numpy(carbon).split(32), strict=True):
        loss = F.mse_loss(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return np.mean(losses)


@torch.inference_mode()
def score(model, spectra, carbon):
    return (model(torch.from_numpy(spectra)) - torch.from_numpy(carbon)).abs().mean().item()


def main():
    rng = np.random.default_rng(4)
    torch.manual_seed(4)
    training, held_out = survey(rng, 96), survey(rng, 32)
    model = torch.compile(Estimator(Calibration(training[0])))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    for epoch in range(3):
        log.info("epoch %d: loss %.4f", epoch, train_epoch(model, optimizer, *training))
        log.info("epoch %d: held-out error %.4f", epoch, score(model, *held_out))


if __name__ == "__main__":
    main()
