"""Simulates tiles as they cool, and takes each one out as soon as it is safe to handle."""

import argparse
from dataclasses import dataclass

import torch
import torch.nn.functional as F

ROOM, SAFE = 20.0, 300.0


@dataclass
class Clay:
    name: str
    conduction: float
    loss: float


CLAYS = [Clay("porcelain", 0.20, 0.35), Clay("stoneware", 0.15, 0.28), Clay("terracotta", 0.10, 0.45)]


def fired_tile(size):
    axis = torch.linspace(-1, 1, size)
    return 900 - 150 * (axis[:, None] ** 2 + axis[None, :] ** 2) + 10 * torch.randn(size, size)


def laplacian(tile):
    padded = F.pad(tile, (1, 1, 1, 1), value=ROOM)
    return padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:] - 4 * tile


@torch.compile
def cooling(tile, properties, hours):
    """Each item moves the tile on by an hour, in place, and is its hottest point."""
    conduction = properties[0].clamp(max=0.25)
    loss = 1 - torch.exp(-properties[1])

    def by_hour():
        for _ in range(hours):
            tile.add_(conduction * laplacian(tile) - loss * (tile - ROOM))
            yield tile.max()

    return by_hour()


def unload(tile, clay, hours):
    properties = torch.tensor([clay.conduction, clay.loss])
    for hour, hottest in enumerate(cooling(tile, properties, hours), start=1):
        if hottest < SAFE:
            return hour
    return None


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--size", type=int, default=12)
    parser.add_argument("--hours", type=int, default=6)
    args = parser.parse_args()

    torch.manual_seed(0)
    for clay in CLAYS:
        tile = fired_tile(args.size)
        hour = unload(tile, clay, args.hours)
        when = "stays in the kiln" if hour is None else f"out after {hour} h"
        print(f"{clay.name}: {when}, mean {tile.mean():.1f} C, stress {laplacian(tile).abs().mean():.2f}")


if __name__ == "__main__":
    main()
