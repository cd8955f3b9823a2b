"""Times a recipe's compiled graphs on their last inputs, against a fixed piece of work that tells the load."""

import time
from collections.abc import Callable
from typing import Any

import torch

_ROUNDS = 30
Calls = dict[Callable[..., Any], tuple[Any, ...]]


def recorded() -> Calls:
    """Fills as the recipe runs."""
    calls: Calls = {}
    real = torch._TorchCompileInductorWrapper.__call__

    def compile_and_record(*args: Any, **kwargs: Any) -> Any:
        def run(*inputs: Any) -> Any:
            calls[graph] = inputs
            return graph(*inputs)

        graph = real(*args, **kwargs)
        return run

    torch._TorchCompileInductorWrapper.__call__ = compile_and_record
    return calls


def _step(calls: Calls) -> None:
    for graph, given in calls.items():
        # A cache's position would run past its end.
        is_a_count = [torch.is_tensor(own) and own.dtype == torch.int64 and own.is_contiguous() for own in given]
        inputs = [own.clone() if counts else own for own, counts in zip(given, is_a_count, strict=True)]
        inputs = [own.detach().requires_grad_() if getattr(own, "grad_fn", None) else own for own in inputs]
        losses = [value.sum() for value in graph(*inputs) or () if getattr(value, "grad_fn", None)]
        if losses:
            torch.autograd.grad(losses, [own for own in inputs if getattr(own, "requires_grad", 0)], allow_unused=True)


def _yardstick() -> None:
    block = torch.eye(64)
    for _ in range(100):
        block = (block @ block).relu()


def relative_time(calls: Calls) -> float | None:
    def seconds(work: Callable[[], None]) -> float:
        started = time.process_time()
        work()
        return time.process_time() - started

    torch.set_num_threads(1)
    times = [(seconds(lambda: _step(calls)), seconds(_yardstick)) for _ in range(_ROUNDS)]
    return min(step for step, _ in times) / min(fixed for _, fixed in times) if calls else None
