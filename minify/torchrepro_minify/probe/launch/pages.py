"""Moves a process's memory to huge pages. A fork copies a table entry for each page, and its end frees them all."""

import ctypes
import re
from pathlib import Path

_COLLAPSE = 25
"""Linux's MADV_COLLAPSE. Where it is refused, as before 6.1, forks only take longer."""
_HUGE = 2**21
_ANONYMOUS = re.compile(r"(?m)^(\w+)-(\w+) rw-p 0+ 00:00 0 *(?:\[heap\])?\n(?:.*\n)*?Rss: +(\d+) kB")


def collapse() -> None:
    advise = ctypes.CDLL(None).madvise
    advise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    for first, last, used in _ANONYMOUS.findall(Path("/proc/self/smaps").read_text(errors="replace")):
        start, end = int(first, 16), int(last, 16)
        if 2 * 1024 * int(used) > end - start >= _HUGE:  # One that is mostly untouched would grow.
            advise(start, end - start, _COLLAPSE)
