"""A fit in float64 by L-BFGS, whose line search calls the compiled loss as often as it likes."""

import numpy as np
import torch

times = torch.linspace(0, 1, 128, dtype=torch.float64)
observed = torch.from_numpy(np.sin(9 * times.numpy()) * np.exp(-2 * times.numpy()))
guess = torch.tensor([8.0, 1.0], dtype=torch.float64, requires_grad=True)
misfit = torch.compile(lambda p: ((p[0] * times).sin() * (-p[1] * times).exp() - observed).square().mean())
optimiser = torch.optim.LBFGS([guess], line_search_fn="strong_wolfe")


def closure():
    optimiser.zero_grad()
    loss = misfit(guess)
    loss.backward()
    return loss


for _ in range(3):
    print(optimiser.step(closure).item(), guess.detach().numpy())
assert abs(guess[0].item() - 9) < 1e-2
