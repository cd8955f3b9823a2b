"""The innocent variations of eager. How far one really moved a result is how far a correct compiler may."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Variation:
    name: str
    margin: float
    """An error is excused up to this many times the furthest that a run of the variation moved the result."""
    coarse_margin: float
    """The same where 16-bit rounding makes the noise. Fused kernels keep 32 bits, so they need less room."""
    voids_from: float = math.inf
    """A result that it moves this far says nothing about the compiler."""


LAST_PLACE = Variation("last place", 0, 0)
"""The rounding of the result itself, which is known without a run."""
OTHER_DRAWS = Variation("random", 8, 8)
"""Another seed. It counts only for sides that cannot be given the same random numbers."""
ROUNDING = Variation("rounding", 3, 1.5)
"""Each op's result is rounded in another way."""
FLOAT64 = Variation("float64", 4, 2)
"""All in float64. Compiled code may be nearer to the truth than eager is, or about as far on the other side."""
TIES = Variation("ties", 3, 2.5)
"""Each op's result is moved far enough to tip the comparisons and casts that rounding decides."""
DISTURBED = Variation("clocks", 1000, 1000, voids_from=1e-4)
"""Of a whole script: other clocks, and other bytes in new memory. Below `voids_from`, atomics may be why."""
DRIFT = Variation("drift", 30, 30)
"""Of a whole script: other rounding, which training amplifies from step to step."""
CHAOS = Variation("chaos", 1000, 1000)
"""The same, once the runs have visibly parted."""
BRANCHES = Variation("branches", 30, 30)
"""Of a whole script: code that asks whether it is being compiled is told that it is."""

TABLE = (OTHER_DRAWS, DISTURBED, ROUNDING, FLOAT64, TIES, DRIFT, CHAOS, BRANCHES)
"""In the order in which they are named as the cause."""
