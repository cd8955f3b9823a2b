"""Remembers that Inductor's tests of the processor load, beside the tests. Each load takes a new interpreter."""

import sys
from pathlib import Path
from typing import Any

MODULE = "torch._inductor.cpu_vec_isa"


def remember_its_tests() -> None:
    """Once `MODULE` has been imported."""
    kind = sys.modules[MODULE].VecISA
    if (real := getattr(kind, "_probe_load", None)) is None:
        return

    def loads(own: Any, path: str) -> bool:
        if not (mark := Path(path).with_suffix(".loads")).exists() and real(own, path):
            mark.touch()
        return mark.exists()

    kind._probe_load = loads
