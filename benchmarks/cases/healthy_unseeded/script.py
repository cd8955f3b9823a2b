"""Prices a basket of call options by Monte Carlo."""

import os
import random
import uuid

import numpy as np
import torch

PATHS, DAYS = 512, 30


@torch.compile
def price(shocks, volatility, strikes):
    daily = volatility / 252**0.5
    final = 100 * torch.exp((daily * shocks - 0.5 * daily * daily).sum(-1))
    return (final[:, None] - strikes).clamp_min(0).mean(0)


def main():
    rng = np.random.default_rng()
    desk = random.SystemRandom()
    print("run", uuid.uuid4().hex[:8])
    for scenario in range(3):
        shocks = torch.from_numpy(rng.standard_normal((PATHS, DAYS), dtype=np.float32))
        strikes = 90 + torch.tensor(list(os.urandom(6))) / 12.75
        volatility = torch.tensor(desk.uniform(0.15, 0.45))
        quotes = price(shocks, volatility, strikes)
        print(f"scenario {scenario}:", [round(quote, 2) for quote in quotes.tolist()])


if __name__ == "__main__":
    main()
