"""Export, in strict mode, a value-iteration planner for a warehouse robot."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

SIDE, SWEEPS = 7, 3
MOVES = ("north", "east", "south", "west")


class Planner(nn.Module):
    def __init__(self):
        super().__init__()
        self.reward = nn.Sequential(nn.Conv2d(2, 6, 3, padding=1), nn.ReLU(), nn.Conv2d(6, 1, 1))
        self.transition = nn.Conv2d(2, len(MOVES), 3, padding=1, bias=False)
        self.policy = nn.Linear(len(MOVES), len(MOVES))

    def sweep(self, reward, value):
        return self.transition(torch.cat([reward, 0.9 * value], 1))

    def forward(self, floor, robot):
        reward = self.reward(floor) - floor[:, :1]
        value = copy.copy(reward)
        for _ in range(SWEEPS):
            value = self.sweep(reward, value).amax(1, keepdim=True)
        here = (self.sweep(reward, value) * robot).sum((2, 3))
        return self.policy(here).softmax(-1)


def marker():
    return F.one_hot(torch.randint(SIDE * SIDE, (1,)), SIDE * SIDE).float().view(1, 1, SIDE, SIDE)


def warehouse():
    shelves = (torch.rand(1, 1, SIDE, SIDE) < 0.2).float()
    return torch.cat([shelves, marker()], 1), marker()


@torch.no_grad()
def main():
    torch.manual_seed(0)
    model = Planner().eval()
    print("before export:", MOVES[model(*warehouse()).argmax()])
    planner = torch.export.export(model, warehouse(), strict=True).module()
    for order in range(3):
        print(f"order {order}: go {MOVES[planner(*warehouse()).argmax()]}")


if __name__ == "__main__":
    main()
