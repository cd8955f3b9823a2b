"""Runs eager code with a say in each operator."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

Handler = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]


class Intercept(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, handler: Handler) -> None:
        super().__init__()
        self.handler = handler

    def __torch_dispatch__(self, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not isinstance(op, torch._ops.OpOverload):
            return op(*args, **(kwargs or {}))
        return self.handler(op, args, kwargs or {})


def is_view(op: Any) -> bool:
    return bool(op.is_view or torch.Tag.inplace_view in op.tags)


def is_random(op: Any) -> bool:
    """Attention carries the tag for its dropout, which is mostly off."""
    return torch.Tag.nondeterministic_seeded in op.tags and "attention" not in op.name()


def is_mutating(op: Any) -> bool:
    return bool(op._schema.is_mutable) or "batch_norm" in op.name()


def leaves_memory_unset(op: Any) -> bool:
    return "empty" in op.name()
