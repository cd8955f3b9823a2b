"""Whether a check fits in the memory that is free. It must never be what ends a run."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from torchrepro_minify.probe.internals import graphs
from torchrepro_minify.probe.numerics.streams import Declined

_SPARE = 0.8
"""Of what is free, the share that a check may take."""
_SMALL = 2**26
"""Bytes that are not worth asking for."""
_COPIES = 4
"""Of each result: eager's, the compiled one, a variation's, and the float64 in which they are compared."""
_CGROUP_FILES = (("memory.max", "memory.current"), ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes"))


class NoRoom(Declined):
    pass


def _limits() -> Iterator[float]:
    """The machine's, and those of the container or the cluster's job that the process is in."""
    with contextlib.suppress(OSError, IndexError):
        yield 1024 * int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0])
    with contextlib.suppress(OSError):
        own = Path("/sys/fs/cgroup", Path("/proc/self/cgroup").read_text().strip().rpartition(":/")[2])
        for folder in (own, *own.parents[:-3]):
            for most, used in _CGROUP_FILES:
                with contextlib.suppress(OSError, ValueError):
                    yield int((folder / most).read_text()) - int((folder / used).read_text()) + _reclaimable(folder)


def _reclaimable(folder: Path) -> int:
    with contextlib.suppress(OSError, IndexError):
        return int((folder / "memory.stat").read_text().split("inactive_file ")[1].split()[0])
    return 0


def free_bytes(device: Any) -> float:
    if device.type != "cuda":
        return min(_limits(), default=math.inf)
    kept = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return float(torch.cuda.mem_get_info(device)[0] + kept)


def _bytes(value: Any) -> int:
    if not isinstance(value, torch.Tensor) or value.is_nested:
        return 0
    return math.prod(graphs.concrete(size) or 1 for size in value.shape) * int(value.element_size())


class Need:
    """A bound from the graph as it was traced, in proportion to what its inputs have grown to since."""

    def __init__(self, module: Any) -> None:
        nodes = graphs.all_nodes(module)
        made = [v for node in nodes if node.op.startswith("call") for v in graphs.leaves(graphs.example(node))]
        own = [_bytes(value) for value in made if torch.is_tensor(value) and value._base is None]
        results = graphs.leaves([graphs.example(node) for node in list(module.graph.nodes)[-1].all_input_nodes])
        self._kept, self._passing = sum(own), min(sum(own), _COPIES * max(own, default=0))
        self._results = sum(map(_bytes, results))
        self._inputs = [_bytes(graphs.example(node)) for node in graphs.input_nodes(module)]

    def ask(self, args: Any, is_differentiated: bool, copied: int) -> None:
        """Raises if one more run of the graph on these arguments might not fit."""
        tensors = [(value, then) for value, then in zip(args, self._inputs, strict=False) if then and _bytes(value)]
        growth = max((_bytes(value) / then for value, then in tensors), default=1)
        tracked = sum(_bytes(value) for value, _ in tensors if value.requires_grad)
        inner = self._kept if torch.is_grad_enabled() and tracked else self._passing
        needed = growth * (inner + _COPIES * self._results) + _COPIES * (tracked * is_differentiated + copied)
        for device in {value.device for value, _ in tensors} if needed > _SMALL else ():
            if needed > _SPARE * free_bytes(device):
                raise NoRoom("it might not have fitted in the memory that was free")
