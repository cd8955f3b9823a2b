"""The numbers that Inductor's kernels draw: Philox 4x32, keyed by one seed for each op and counted by position."""

import math
from typing import Any

import torch

_ROUNDS = 10
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_WORD = 0xFFFFFFFF
_SCALE = 4.6566127342e-10
"""From 31 bits to a float below 1."""
_CHUNK = 2**16
"""Elements that stay in the processor's cache through all rounds."""


def _words(seed: int, positions: Any) -> tuple[Any, Any]:
    """The first two of the four. A product overflows 63 bits, and keeps all 64."""
    keys = [seed & _WORD, 0 if positions.is_cpu else (seed >> 32) & _WORD]
    a, b, c, d = positions, 0, torch.zeros_like(positions), 0
    for _ in range(_ROUNDS):
        first, second = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]
        a, b, c, d = ((second >> 32) ^ b ^ keys[0]) & _WORD, second, ((first >> 32) ^ d ^ keys[1]) & _WORD, first
        keys = [(key + step) & _WORD for key, step in zip(keys, _KEY_STEPS, strict=True)]
    return a, b & _WORD


def _unit(word: Any) -> Any:
    """C++ drops the sign bit, and Triton folds the negative half over."""
    return (word & 0x7FFFFFFF if word.is_cpu else torch.minimum(word, _WORD - word)).float() * _SCALE


def drawn(seed: int, count: int, device: Any, is_normal: bool) -> Any:
    parts = []
    for positions in torch.arange(count, device=device).split(_CHUNK if device.type == "cpu" else max(1, count)):
        first, second = map(_unit, _words(seed, positions))
        radius = is_normal and (-2 * (1 - first).log().double()).sqrt()
        parts.append((radius * (2 * math.pi * (1 - second).double()).cos()).float() if is_normal else first)
    return torch.cat(parts)
