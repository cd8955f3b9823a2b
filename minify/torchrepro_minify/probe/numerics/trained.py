"""Compares a graph as training will leave it. While a bias is 0 and a scale 1, code that drops either is right."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from ..internals.graphs import is_plain_tensor
from .clones import clone_arguments
from .compare import Mismatch, compare
from .sides import Call

_REACH = 0.5


def _is_constant(value: Any) -> bool:
    if not (isinstance(value, torch.nn.Parameter) and is_plain_tensor(value) and value.requires_grad):
        return False
    if not value.is_floating_point() or not value.numel():
        return False
    low, high = map(float, value.detach().aminmax())
    return low == high and (value.numel() > 1 or low in (0, 1))


def _step(like: Any, generator: Any) -> Any:
    """A vector only grows, since it may have to stay positive. A matrix keeps the size of what it multiplies."""
    drawn = torch.rand(like.shape, generator=generator, dtype=torch.float32, device="cpu")
    step = drawn if like.dim() < 2 else (2 * drawn - 1) / math.sqrt(like[0].numel())
    return (_REACH * step).to(like)


def as_if_trained(call: Call) -> Call | None:
    """On copies, in which each parameter that holds one value throughout has moved. None if there is no such."""
    positions = [position for position, value in enumerate(call.arguments[: call.tracked]) if _is_constant(value)]
    if not positions:
        return None
    copies = clone_arguments(call.arguments, {*call.mutated, *positions}, call.shared_from)
    generator = torch.Generator().manual_seed(0)
    for position in positions:
        copies[position].data.add_(_step(copies[position], generator))
    return replace(call, arguments=copies, cotangents=dict.fromkeys(call.cotangents))


def certain_mismatches(call: Call, eager: Callable[..., Any], compiled: Callable[..., Any]) -> list[Mismatch]:
    """Values with which eager gives NaN are none that training would reach."""
    found = [item for item in compare(call, eager, compiled).mismatches if not item.difference.may_be_random]
    results = filter(torch.is_tensor, call.run(eager).values() if found else ())
    return [] if any(result.isnan().any() for result in results) else found
