"""A change that might cure a fault, in the form in which it is shown and the form in which it is tried."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Remedy:
    change: str
    description: str
    prelude: str = ""
    overrides: dict[str, Any] = field(default_factory=dict)
    edit: tuple[Path, str] | None = None
    """A file of the project and its new text."""
