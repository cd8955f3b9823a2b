"""The arguments that every recipe takes."""

import argparse
from collections import deque

import torch

_WEIGHTS = {"bfloat16": torch.bfloat16, "float64": torch.float64}
_AUTOCAST = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}

parser = argparse.ArgumentParser()
parser.add_argument("--precision", choices=["float32", *_WEIGHTS, *_AUTOCAST], default="float32")
parser.add_argument("--dropout", type=float, default=0.0)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--steps", type=int, default=0, help="in place of the recipe's own few")
args = parser.parse_args()
dtype = _WEIGHTS.get(args.precision, torch.float32)
results: deque[torch.Tensor] = deque(maxlen=8)
torch.manual_seed(args.seed)


def autocast() -> torch.autocast:
    return torch.autocast("cpu", _AUTOCAST.get(args.precision), enabled=args.precision in _AUTOCAST)
