"""Changes what a correct result cannot depend on, so that a second run shows which values do depend on it."""

import ctypes
import random
import time
from collections.abc import Callable

_M_PERTURB, _PATTERN = -6, 0xC0
"""See mallopt(3)."""
_CLOCKS = ("time", "perf_counter", "monotonic", "process_time")
_LONGEST_JUMP = 10_000


def disturb() -> Callable[[], None]:
    """Forks of one parent would otherwise find the same bytes in `torch.empty`. Returns what makes the clocks jump."""
    ctypes.CDLL(None).mallopt(_M_PERTURB, _PATTERN)
    draws, ahead = random.Random(0), 0.0

    def wind(name: str, per_second: int) -> None:
        real = getattr(time, name)
        setattr(time, name, lambda: (now := real()) + type(now)(ahead * per_second))

    def jump() -> None:
        nonlocal ahead
        ahead += draws.uniform(1, _LONGEST_JUMP)

    for name in _CLOCKS:
        wind(name, 1)
        wind(f"{name}_ns", 10**9)
    return jump
