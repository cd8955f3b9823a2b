"""What an exported program was made from, and by which steps. The module that was exported is its reference."""

import contextlib
import copy
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from ...wire.differences import RESULT, Difference
from ..internals import graphs
from ..numerics.compare import Comparison, compare
from ..numerics.sides import Call

_OWED = ("value", "dtype", "shape", "mutation")
"""An exported program is for inference, and may copy what the module would share."""


def _copy(value: Any, shared: Any = ()) -> Any:
    return copy.deepcopy(value, {id(tensor): tensor for tensor in shared})


def _detached(value: Any) -> Any:
    return graphs.map_leaves(lambda leaf: leaf.detach().clone() if isinstance(leaf, torch.Tensor) else leaf, value)


@dataclass(frozen=True)
class Lineage:
    reference: Any
    """None where the script did not export the program here, or has edited it since."""
    example: tuple[Any, Any] = ((), {})
    root: Any = None
    """The program as `export` returned it."""
    steps: dict[str, str] = field(default_factory=dict)
    """The options and later steps, as source text."""

    @staticmethod
    def of(module: Any, args: Any, kwargs: Any) -> "Lineage":
        """A program shares the module's weights and buffers, but keeps its Python state as it is now."""
        try:
            reference = _copy(module, [*module.parameters(), *module.buffers()])
        except Exception:  # It holds something that cannot be copied, such as a lock.
            reference = module if isinstance(module, torch.nn.Module) else None
        return Lineage(reference, _detached((args, kwargs or {})))

    def then(self, **steps: str) -> "Lineage":
        return replace(self, steps=self.steps | steps)

    def frozen(self) -> "Lineage":
        """With weights of its own, as a file has."""
        try:
            return replace(self, reference=_copy(self.reference))
        except Exception:
            return replace(self, reference=None)

    def share_buffers_with(self, module: Any) -> None:
        """Those that were loaded rightly. The script can then read and reset them, whichever side runs."""
        theirs = dict(module.named_buffers())
        for name, buffer in self.reference.named_buffers() if self.reference is not None else ():
            if name in theirs and theirs[name].dtype == buffer.dtype and torch.equal(theirs[name], buffer):
                buffer.data = theirs[name].data

    @contextlib.contextmanager
    def buffers_kept(self) -> Iterator[None]:
        saved = [(buffer, buffer.detach().clone()) for buffer in self.reference.buffers()]
        try:
            yield
        finally:
            for buffer, value in saved:
                buffer.data.copy_(value)

    def compare(self, exported: Any, inputs: tuple[Any, Any]) -> tuple[Comparison, list[Difference]]:
        """On copies of the inputs. The program's own state, if it has any, moves on by one call."""
        leaves, rebuild = graphs.flattened(inputs)

        def side(function: Any) -> Any:
            def run(*flat: Any) -> Any:
                args, kwargs = rebuild(flat)
                with self.buffers_kept():
                    return _detached(function(*args, **kwargs))

            return run

        with torch.no_grad():
            result = compare(Call(leaves, range(len(leaves)), len(leaves)), side(self.reference), side(exported))
        owed = [item for item in result.mismatches if item.difference.aspect in _OWED]
        return result, [
            replace(item.difference, subject=RESULT if item.operands[0][0] == "output" else "") for item in owed
        ]

    def run_example(self) -> None:
        args, kwargs = _detached(self.example)
        with self.buffers_kept():
            self.reference(*args, **kwargs)


UNKNOWN = Lineage(None)


class Lineages:
    """Programs are known by their identity, and files by their content, wherever the script moves them."""

    def __init__(self) -> None:
        self._programs: dict[int, tuple[Any, str, Lineage]] = {}
        self._files: dict[str, Lineage] = {}

    def keep(self, program: Any, lineage: Lineage) -> None:
        self._programs[id(program)] = program, str(program.graph), replace(lineage, root=lineage.root or program)

    def of(self, program: Any) -> Lineage:
        _, graph, lineage = self._programs.get(id(program), (None, "", UNKNOWN))
        return lineage if graph and graph == str(program.graph) else UNKNOWN

    def keep_file(self, file: Any, lineage: Lineage) -> None:
        if key := _content(file):
            self._files[key] = lineage

    def of_file(self, file: Any) -> Lineage:
        """Each load starts from the saved state."""
        return self._files.get(_content(file), UNKNOWN).frozen()


def _content(file: Any) -> str:
    with contextlib.suppress(OSError, TypeError, AttributeError):
        if hasattr(file, "flush"):
            file.flush()
        data = (
            file.getbuffer()
            if hasattr(file, "getbuffer")
            else Path(file.name if hasattr(file, "flush") else file).read_bytes()
        )
        return hashlib.sha256(data).hexdigest()
    return ""
