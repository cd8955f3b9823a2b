"""A policy whose sampled actions steer what it sees next."""

import random

import torch

random.seed(5)
torch.manual_seed(5)
policy = torch.nn.Sequential(torch.nn.Linear(2, 16), torch.nn.Tanh(), torch.nn.Linear(16, 3))
optimiser = torch.optim.Adam(policy.parameters(), lr=0.03)
logits_of = torch.compile(policy)
for episode in range(10):
    place, speed, chances, reward = random.uniform(-1, 1), 0.0, [], 0.0
    for _ in range(12):
        choice = torch.distributions.Categorical(logits=logits_of(torch.tensor([place, speed])))
        action = choice.sample()
        speed += 0.1 * (action.item() - 1)
        place += speed
        reward -= place**2
        chances.append(choice.log_prob(action))
    optimiser.zero_grad()
    (-reward * torch.stack(chances).mean()).backward()
    optimiser.step()
    print({"episode": episode, "reward": reward})
