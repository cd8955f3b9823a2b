"""Acts around the first import of a module, without importing it."""

import importlib.abc
import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

Around = Callable[[Callable[[], None]], None]
"""Is given the function that executes the module."""


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self, name: str, around: Around) -> None:
        self._name, self._around = name, around

    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name != self._name:
            return None
        sys.meta_path.remove(self)
        spec = importlib.util.find_spec(name)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_within(module: ModuleType) -> None:
            self._around(lambda: execute(module))

        spec.loader.exec_module = execute_within  # type: ignore[method-assign]
        return spec


def around_import(name: str, around: Around) -> None:
    sys.meta_path.insert(0, _Finder(name, around))
