"""For the processes of our own, and never for one that runs the user's code."""

import atexit
import gc

_YOUNG_OBJECTS = 10_000
"""Python's own 700 make it seek garbage among modules that are still loading."""


def spare_the_collector() -> None:
    """It would take nearly half of a short process's time, most of that as Python ends."""
    gc.set_threshold(_YOUNG_OBJECTS)
    atexit.register(gc.freeze)
