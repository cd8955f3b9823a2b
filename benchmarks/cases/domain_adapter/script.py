"""Trains a fault classifier whose features should not reveal the factory that they came from."""

import argparse

import torch
import torch.nn.functional as F
from torch import nn

SENSORS, FAULTS, FACTORIES = 14, 4, 3


class Network(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(SENSORS, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh())
        self.fault_head = nn.Linear(width, FAULTS)
        self.bridge = nn.Identity()
        self.factory_head = nn.Linear(width, FACTORIES)

    def forward(self, readings):
        features = self.encoder(readings)
        return self.fault_head(features), self.factory_head(self.bridge(features))


class Plant:
    def __init__(self):
        self.signatures = torch.randn(FAULTS, SENSORS)
        self.offsets = torch.randn(FACTORIES, SENSORS)

    def sample(self, count):
        fault, factory = torch.randint(FAULTS, (count,)), torch.randint(FACTORIES, (count,))
        return self.signatures[fault] + self.offsets[factory] + 0.5 * torch.randn(count, SENSORS), fault, factory


def reverse_gradients(module, strength):
    def flip(_, grad_output):
        return tuple(-strength * grad for grad in grad_output)

    return module.register_full_backward_pre_hook(flip)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--width", type=int, default=20)
    parser.add_argument("--warmup", type=int, default=3)
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--strength", type=float, default=1.0)
    args = parser.parse_args()

    torch.manual_seed(0)
    plant, network = Plant(), Network(args.width)
    model = torch.compile(network)
    optimizer = torch.optim.SGD(network.parameters(), lr=0.3)
    for step in range(args.steps):
        if step == args.warmup:
            reverse_gradients(network.bridge, args.strength)
        readings, fault, factory = plant.sample(48)
        fault_logits, factory_logits = model(readings)
        fault_loss = F.cross_entropy(fault_logits, fault)
        factory_loss = F.cross_entropy(factory_logits, factory)
        optimizer.zero_grad()
        (fault_loss + factory_loss).backward()
        optimizer.step()
        print(f"step {step}: fault loss {fault_loss.item():.4f}, factory loss {factory_loss.item():.4f}")


if __name__ == "__main__":
    main()
