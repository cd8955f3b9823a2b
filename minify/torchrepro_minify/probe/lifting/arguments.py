"""The arguments of `torch.compile` as source text."""

from typing import Any

from .copier import Copier
from .literals import NoLiteralError

_DEFAULTS = {"backend": "inductor", "mode": "default", "dynamic": None}
"""Every other argument is off by default."""


def compile_arguments(arguments: dict[str, Any]) -> tuple[dict[str, str], str]:
    """The arguments by name, and the definitions that they need, such as a custom backend."""
    copier = Copier(None)
    texts = {}
    for name, value in arguments.items():
        if value is not None and value != _DEFAULTS.get(name, False) and name != "name":
            try:
                texts[name] = copier.express(value, name)
            except NoLiteralError:
                texts[name] = repr(getattr(value, "__name__", type(value).__name__))
    return texts, "\n".join(copier.take())
