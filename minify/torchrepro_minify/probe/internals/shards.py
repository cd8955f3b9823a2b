"""Tensors that are spread over ranks, and the plain ones that this rank holds of them."""

import sys
from collections.abc import Callable
from typing import Any

import torch

_KINDS = {"torch.distributed.tensor": "DTensor", "torch.distributed._functional_collectives": "AsyncCollectiveTensor"}
_OF_A_LAYOUT = ("DeviceMesh", "Placement", "ProcessGroup")


def kinds() -> tuple[type, ...]:
    """Those that the script has loaded."""
    return tuple(kind for module, name in _KINDS.items() if (kind := getattr(sys.modules.get(module), name, None)))


def is_spread(value: Any) -> bool:
    return isinstance(value, kinds())


def is_layout(value: Any) -> bool:
    """A mesh, a placement or a group, which a graph may be passed and never changes."""
    return any(base.__name__ in _OF_A_LAYOUT and base.__module__.startswith("torch.") for base in type(value).__mro__)


def held_here(value: Any) -> Any:
    """Without waiting for an exchange that is under way, so it may be no plain tensor yet."""
    return getattr(value, "_local_tensor", value)


def local(value: Any) -> Any:
    """Over the same memory, and apart from the script's autograd graph. It waits, as the graph is about to."""
    if not is_spread(value):
        return value
    part = held_here(value)
    part = part.trigger_wait() if is_spread(part) else part
    return part.detach().requires_grad_(value.requires_grad)


def spreader(like: Any) -> Callable[[Any], Any]:
    """Undoes `local`, in a way that autograd follows."""
    if not hasattr(like, "placements"):
        return lambda part: part
    kind, mesh, placements, shape, stride = type(like), like.device_mesh, like.placements, like.shape, like.stride()
    return lambda part: kind.from_local(part, mesh, placements, run_check=False, shape=shape, stride=stride)


def gathered(value: Any) -> Any:
    """This rank's part of a result, in a way that autograd follows. The gradient of a partial sum is a whole one."""
    if hasattr(value, "placements") and is_spread(value):
        whole = sys.modules["torch.distributed.tensor"].Replicate()
        value = value.to_local(grad_placements=[whole if own.is_partial() else own for own in value.placements])
    return value.clone() if isinstance(value, torch.Tensor) else value
