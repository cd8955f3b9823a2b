"""Takes the size of each tensor with one pass over it, and on a GPU without waiting. NaN and jumps show in that."""

import math
from collections.abc import Iterable
from typing import Any

import torch

from torchrepro_minify.probe.internals import running, shards

_PLAIN = (torch.Tensor, torch.nn.Parameter)
_FLOATS = frozenset({torch.float32, torch.float64, torch.bfloat16, torch.float16})


def _can_be_read(value: Any) -> bool:
    """Asked of every output of every run, so it is a quicker `is_plain_tensor` and `is_freed`."""
    is_dense = type(value) in _PLAIN and value.dtype in _FLOATS and value.layout is torch.strided
    return is_dense and not (value.is_meta or value.is_nested) and value.untyped_storage().nbytes() > 0


class Scan:
    """A norm is finite only if all its terms are. That it may also overflow costs no more than a needless check."""

    def __init__(self, values: Iterable[Any]) -> None:
        tensors = list(filter(_can_be_read, map(shards.held_here, values)))
        self._event, self._sizes = None, running.norms(tensors)
        if tensors and not self._sizes.is_cpu:
            device, self._sizes = self._sizes.device, self._sizes.to("cpu", non_blocking=True)
            self._event = torch.cuda.current_stream(device).record_event()

    @property
    def is_ready(self) -> bool:
        return self._event is None or bool(self._event.query())

    def sizes(self) -> list[float]:
        """Waits for the scan alone, not for the work that was queued after it."""
        if self._event is not None:
            self._event.synchronize()
        return self._sizes.tolist()  # type: ignore[no-any-return]

    def is_finite(self) -> bool:
        return math.isfinite(sum(self.sizes()))


def has_nan(values: Iterable[Any]) -> bool:
    return any(_can_be_read(value) and bool(value.isnan().any()) for value in values)
