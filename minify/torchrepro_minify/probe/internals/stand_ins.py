"""Tensors with no data, on which a graph or one of its nodes can be rehearsed."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode, unset_fake_temporarily
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from . import graphs, modes, shards


def storage_of(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata)


def stand_in(value: Any) -> Any:
    """With the sizes of this call, so that nothing adds a guard to the compilation that is going on."""
    if not isinstance(value, torch.Tensor):
        return graphs.concrete(value)
    if shards.is_spread(value):
        part = shards.held_here(value)
        return stand_in(getattr(part, "elem", part)).detach().requires_grad_(value.requires_grad)
    if value.layout != torch.strided:
        raise NotImplementedError(value.layout)
    shape, strides = ([graphs.concrete(number) for number in numbers] for numbers in (value.shape, value.stride()))
    with torch.inference_mode(False), torch.enable_grad():
        made = torch.empty_strided(shape, strides, dtype=value.dtype, device=value.device)
        made = made.conj() if value.is_conj() else made
        made = torch._neg_view(made) if value.is_neg() else made
        made.requires_grad_(value.requires_grad)
        return made if value.is_leaf else made.clone()


@contextlib.contextmanager
def without_data() -> Iterator[None]:
    """Errors of kernels for such tensors are logged, and here they are no news."""
    log = torch._subclasses.fake_tensor.log
    with (
        torch._guards.tracing(None),
        unset_fake_temporarily(),
        modes.kept(),
        modes.quiet(),
        contextlib.ExitStack() as stack,
    ):
        stack.enter_context(torch._dynamo.utils._disable_saved_tensors_hooks_during_tracing())
        stack.callback(setattr, log, "disabled", log.disabled)
        log.disabled = True
        with FakeTensorMode(shape_env=ShapeEnv(), allow_fallback_kernels=False) as mode:
            mode.cache_enabled = False  # The compiler shares that cache, and a fault may depend on what is in it.
            yield
