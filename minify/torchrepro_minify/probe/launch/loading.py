"""Spares a new interpreter the work around loading torch that changes no result."""

import gc
from collections.abc import Callable

from ..internals import processor
from .importing import after_import, around_import

_LARGE_IMPORTS = ("torch", "torch._dynamo", "torch._inductor.compile_fx")


def _without_collecting(execute: Callable[[], None]) -> None:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        execute()
    finally:
        if was_enabled:
            gc.enable()


def load_torch_quickly() -> None:
    """Call it before torch is imported. Much of a short run goes to seeking garbage among its modules as they load.

    While the script's own code and the compiler run, the collector works as it always does.
    """
    for name in _LARGE_IMPORTS:
        around_import(name, _without_collecting)
    after_import(processor.MODULE, processor.remember_its_tests)
