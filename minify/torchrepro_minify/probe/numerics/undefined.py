"""Elements that torch leaves undefined may hold anything, so what depends on them is left out of a comparison.

They are the memory of `torch.empty`, and the places to which one indexed write sends several values.
"""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import torch

from ..internals import dispatch
from ..internals.graphs import is_plain_tensor
from .sides import Call, Results

_FILLS = (math.nan, 3e4, -3e4)


def filled(tensor: Any, fill: float = 0) -> Any:
    """Integers get 1 for any fill but 0, since they may be indices."""
    if is_plain_tensor(tensor) and tensor.element_size() > 1 and (tensor.is_floating_point() or tensor.is_complex()):
        return tensor.fill_(fill)
    return tensor.fill_(int(fill != 0)) if is_plain_tensor(tensor) else tensor


class _Filling:
    def __init__(self, fill: float) -> None:
        self.fill, self.was_needed = fill, False

    def context(self) -> Any:
        return dispatch.Intercept(self._run)

    def _run(self, op: Any, args: Any, kwargs: Any) -> Any:
        result = op(*args, **kwargs)
        if dispatch.leaves_memory_unset(op):
            self.was_needed = True
            return filled(result, self.fill)
        if (writes := dispatch.writes_per_element(op, args, kwargs)) is not None and (writes > 1).any():
            self.was_needed = True
            if self.fill != 0:
                other = filled(result.clone(), self.fill) if result.is_floating_point() else ~result
                result.copy_(torch.where(writes > 1, other, result))
        return result


def _alike(*values: Any) -> bool:
    return all(map(is_plain_tensor, values)) and len({(value.shape, value.dtype) for value in values}) == 1


def blank_what_is_undefined(call: Call, eager: Callable[..., Any], *sides: Results) -> bool:
    """Give each element that changes with the fill one value on every side: eager's, with empty memory at 0.

    False if the call leaves nothing undefined, and so the sides are as they were.
    """
    zeros = _Filling(0)
    with contextlib.suppress(RuntimeError, IndexError, ValueError):
        base = call.run(eager, zeros.context)
        for fill in _FILLS if zeros.was_needed else ():
            for key, other in call.run(eager, _Filling(fill).context).items():
                for side in sides:
                    if _alike(base[key], other, side.get(key)):
                        same = (base[key] == other) | (base[key].isnan() & other.isnan())
                        side[key] = torch.where(same, side[key], base[key])
    return zeros.was_needed
