"""Makes the manifest of a capture, format 1, and says what it holds."""

import hashlib
import math
import platform
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from torchrepro_minify.probe.internals import settings
from torchrepro_minify.probe.lifting.arguments import compile_arguments
from torchrepro_minify.probe.printing.tensors import Keeper, layout, spread
from torchrepro_minify.wire.graphs import StoredGraph, StoredValue
from torchrepro_minify.wire.sightings import Sighting

MAX_VALUE_BYTES = 64 * 2**20
_LIBRARIES = ("site-packages", "dist-packages")


class Outline(Keeper):
    """Keeps no values. The range of a small tensor would give them away, so it is widened to powers of two."""

    def describe(self, value: Any) -> StoredValue:
        if not isinstance(value, torch.Tensor):
            return super().describe(value)
        bounds = spread(value.detach(), isinstance(value, torch.nn.Parameter))
        if value.is_floating_point():
            bounds = {name: _outwards(bound, (name == "high") == (bound > 0)) for name, bound in bounds.items()}
        return replace(layout(value), **bounds, storage=value.untyped_storage().data_ptr())


def _outwards(bound: float, is_larger: bool) -> float:
    return math.copysign(2.0 ** min(127, math.frexp(bound)[1] - (not is_larger)), bound) if bound else 0.0


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]


def own_name(file: str) -> str | None:
    """How a capture names one of the user's files: never by its whole path."""
    path = Path(file).absolute()
    if file.startswith(("<", sys.base_prefix + "/lib")) or set(path.parts) & set(_LIBRARIES):
        return None
    return path.relative_to(Path.cwd()).as_posix() if path.is_relative_to(Path.cwd()) else path.name


def _with_own_lines(graph: StoredGraph) -> StoredGraph:
    names = {file: own_name(file) for file in {file for step in graph.steps for file, _ in step.origin}}
    steps = [
        replace(step, origin=tuple((name, line) for file, line in step.origin if (name := names[file])))
        for step in graph.steps
    ]
    return replace(graph, steps=steps, faithful=graph.faithful and _with_own_lines(graph.faithful))


def setup_now(arguments: dict[str, Any]) -> dict[str, Any]:
    texts, definitions = compile_arguments(arguments)
    changed = settings.changed(settings.shipped(), arguments.get("dynamic"))
    return {"settings": changed, "arguments": list(texts.items()), "definitions": definitions}


@dataclass(frozen=True)
class Parcel:
    sighting: Sighting
    summary: str
    setup: dict[str, Any]
    graphs: Sequence[StoredGraph] = ()
    differentiated: Iterable[int] = ()
    stack: Sequence[Sequence[Any]] = field(default=())
    """Files and lines, outermost first, of which the user's innermost is the fault's place."""

    @property
    def value_keys(self) -> set[str]:
        return {value.data for graph in self.graphs for call in graph.calls for value in call if value.data}

    def contents(self, sizes: list[int]) -> str:
        ops = sum(step.counts for graph in self.graphs for step in graph.steps)
        held = [f"{len(self.graphs)} graph(s) with {ops} ops"] if self.graphs else []
        held.append(f"{len(sizes)} of your tensors ({sum(sizes) / 2**20:.1f} MiB)" if sizes else "none of your tensors")
        held += ["the compiled Python, with the plain values that it reads"] if self.sighting.lift else []
        held += ["the traceback"] if self.sighting.error else []
        return f"It holds {', '.join(held)}."

    def manifest(self, sizes: list[int]) -> dict[str, Any]:
        places = [{"file": name, "line": line} for file, line, *_ in self.stack if (name := own_name(file))]
        devices = {value.device for graph in self.graphs for value in graph.calls[-1]}
        is_cuda = "cuda" in devices or (not self.graphs and torch.cuda.is_initialized())
        report = {
            "verdict": "inconclusive",
            "summary": self.summary,
            "notes": [f"The watch made this capture in a real run. {self.contents(sizes)}"],
            "location": places[-1] if places else None,
            "environment": {
                "torch": str(torch.__version__),
                "python": platform.python_version(),
                "device": "cuda" if is_cuda else "cpu",
            },
        }
        finding = {
            "report": report,
            "failure": {},
            "call": self.sighting.call,
            "setup": self.setup,
            "graphs": [asdict(_with_own_lines(graph)) for graph in self.graphs],
            "differentiated": sorted(self.differentiated),
        }
        return {"format": 1, "finding": finding, "openings": [], "sighting": asdict(self.sighting)}
