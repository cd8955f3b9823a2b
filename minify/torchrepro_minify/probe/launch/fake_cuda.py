"""Lets a script written for CUDA run on the CPU. The controller has already rewritten its device names."""

import contextlib
from functools import partial
from typing import Any

import torch

_IGNORED = ("synchronize", "set_device", "empty_cache", "reset_peak_memory_stats", "reset_max_memory_allocated")
_COUNTERS = ("current_device", "memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved")


class _Event:
    def __init__(self, **_options: Any) -> None: ...
    def record(self, *_stream: Any) -> None: ...
    def synchronize(self) -> None: ...
    def elapsed_time(self, _other: Any) -> float:
        return 1.0


def install() -> None:
    for name in _IGNORED:
        setattr(torch.cuda, name, lambda *_args, **_kwargs: None)
    for name in _COUNTERS:
        setattr(torch.cuda, name, lambda *_args, **_kwargs: 0)
    torch.cuda.get_device_name = lambda *_args: "CPU"
    torch.cuda.is_bf16_supported = lambda *_args, **_kwargs: True
    torch.cuda.device = contextlib.nullcontext
    torch.cuda.Event = _Event
    torch.cuda.amp.autocast = partial(torch.autocast, "cpu")
    torch.Tensor.pin_memory = lambda tensor, *_args: tensor
