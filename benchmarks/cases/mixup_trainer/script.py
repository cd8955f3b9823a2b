"""Mixup training of a leaf classifier, with a private generator so that runs can be repeated."""

import random
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn


@dataclass(frozen=True)
class Recipe:
    measurements: int = 18
    species: int = 6
    hidden: int = 32
    batch: int = 32
    steps: int = 8
    weakest_mix: float = 0.5
    seed: int = 5


class Mixup:
    def __init__(self, recipe):
        self.rng = random.Random(recipe.seed)
        self.low = recipe.weakest_mix
        self.species = recipe.species

    def __call__(self, leaves, labels):
        share = self.rng.uniform(self.low, 1.0)
        targets = F.one_hot(labels, self.species).float()
        return share * leaves + (1 - share) * leaves.flip(0), share * targets + (1 - share) * targets.flip(0)


class Classifier(nn.Module):
    def __init__(self, recipe):
        super().__init__()
        self.mixup = Mixup(recipe)
        self.layers = nn.Sequential(
            nn.Linear(recipe.measurements, recipe.hidden),
            nn.LayerNorm(recipe.hidden),
            nn.SiLU(),
            nn.Linear(recipe.hidden, recipe.species),
        )

    def forward(self, leaves, labels):
        mixed, targets = self.mixup(leaves, labels)
        return -(targets * self.layers(mixed).log_softmax(-1)).sum(-1).mean()


def draw(prototypes, count):
    labels = torch.randint(len(prototypes), (count,))
    return prototypes[labels] + 0.8 * torch.randn(count, prototypes.size(1)), labels


def main():
    recipe = Recipe()
    torch.manual_seed(recipe.seed)
    prototypes = torch.randn(recipe.species, recipe.measurements)
    classifier = Classifier(recipe)
    objective = torch.compile(classifier)
    optimizer = torch.optim.SGD(classifier.parameters(), lr=0.2)
    for step in range(recipe.steps):
        loss = objective(*draw(prototypes, recipe.batch))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.4f}")
    leaves, labels = draw(prototypes, 200)
    print(f"accuracy {(classifier.layers(leaves).argmax(-1) == labels).float().mean():.3f}")


if __name__ == "__main__":
    main()
