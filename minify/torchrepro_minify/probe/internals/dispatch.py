"""Runs eager code with a say in each operator."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from . import collectives, shards
from .graphs import leaves

Handler = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]


def _called(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return op(*args, **kwargs)


class Intercept(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, handler: Handler, of_higher_order: Handler = _called) -> None:
        """Neither has a say inside a higher-order op."""
        super().__init__()
        self.handler, self.of_higher_order = handler, of_higher_order

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not isinstance(op, torch._ops.OpOverload):
            return self.of_higher_order(op, args, kwargs or {})
        if types and any(issubclass(kind, shards.kinds()) for kind in types):
            return NotImplemented  # It comes here again as ops on this rank's shards.
        return self.handler(op, args, kwargs or {}) if self._has_a_say(op) else op(*args, **(kwargs or {}))

    def _has_a_say(self, op: Any) -> bool:
        return not collectives.is_exchange(op)


class LastResort(Intercept):
    """The one kind whose handler is given the exchanges with other ranks."""

    def _has_a_say(self, op: Any) -> bool:
        return True


def unobserved() -> Any:
    """A context in which no mode has a say."""
    return _disable_current_modes()


def is_view(op: Any) -> bool:
    return bool(op.is_view or torch.Tag.inplace_view in op.tags)


def by_name(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    return dict(zip((argument.name for argument in op._schema.arguments), args, strict=False)) | kwargs


def may_draw(op: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in op.tags


def draws(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether this call may use a generator. Attention and recurrent layers do only for their dropout."""
    if not may_draw(op):
        return False
    given = by_name(op, args, kwargs)
    rates = [argument for argument in op._schema.arguments if argument.name in ("dropout", "dropout_p")]
    return all(given.get(rate.name, rate.default_value) != 0 for rate in rates)


@functools.cache
def _written_names(op: Any) -> list[str]:
    """The schemas of the norms do not own up to their running statistics."""
    return [part.name for part in op._schema.arguments if part.is_write or part.name.startswith("running_")]


def is_mutating(op: Any) -> bool:
    return bool(_written_names(op))


def writes_in_place(op: Any) -> bool:
    """To an operand, and not only to an `out`."""
    return any(part.name in _written_names(op) and not part.is_out for part in op._schema.arguments)


def written_by(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """The tensors that this call may write to."""
    given = by_name(op, args, kwargs) if is_mutating(op) else {}
    return [value for value in leaves([given.get(name) for name in _written_names(op)]) if torch.is_tensor(value)]


def decomposition(op: Any) -> Callable[..., Any] | None:
    """torch's way of writing it with other operators, if it has one."""
    from torch._decomp import decomposition_table

    found: Callable[..., Any] | None = decomposition_table.get(op)
    return found


def leaves_memory_unset(op: Any) -> bool:
    return "empty" in op.name()


def writes_per_element(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """For an op that overwrites by index from a tensor, how many values it sends to each element. Otherwise None."""
    name = op.name().removeprefix("aten::")
    is_put = name in ("index_put", "index_put_", "_index_put_impl_")
    if is_put and not kwargs.get("accumulate", (*args, False)[3]) and args[2].numel() > 1:
        zeros = torch.zeros_like(args[0], dtype=torch.float32)
        return torch.ops.aten.index_put(zeros, args[1], zeros.new_ones(()), True)
    if name in ("scatter.src", "scatter_.src", "index_copy", "index_copy_"):
        zeros = torch.zeros_like(args[0], dtype=torch.float32)
        add = zeros.scatter_add if "scatter" in name else zeros.index_add
        return add(args[1], args[2], torch.ones_like(args[3], dtype=torch.float32))
    return None
