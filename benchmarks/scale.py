"""How the cost of a job grows with the model: probes against depth, and peak memory against the weights.

The fault is planted by a backend that rejects one op, so the figures do not depend on the C++ compiler.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

SCRIPT = """
import torch


def backend(graph, inputs):
    if any(node.target is torch.erf for node in graph.graph.nodes):
        raise ValueError("this backend cannot do it")
    return graph.forward


class Layer(torch.nn.Module):
    def __init__(self, faulty):
        super().__init__()
        self.faulty, self.linear, self.norm = faulty, torch.nn.Linear({width}, {width}), torch.nn.LayerNorm({width})

    def forward(self, x):
        h = self.linear(self.norm(x)).relu()
        return x + (torch.erf(h) if self.faulty else h)


model = torch.nn.Sequential(*(Layer(depth == {layers} * 2 // 3) for depth in range({layers})))
torch.compile(model, backend=backend)(torch.randn(4, {width}))
"""


def peak_bytes(command: list[str], folder: Path) -> int:
    """The largest sum, over the process tree, of memory with shared pages counted once."""
    child, peak = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), 0
    while child.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(p.memory_full_info().pss for p in [child, *child.children(recursive=True)]))
        time.sleep(0.2)
    return peak


def main() -> None:
    command = [str(Path(sys.executable).with_name("torchrepro")), "run", "model.py", "--out", "out", "--no-explain"]
    for layers, width in ((12, 16), (120, 16), (16, 4096)):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "model.py").write_text(SCRIPT.format(layers=layers, width=width))
            own, job = peak_bytes([sys.executable, "model.py"], folder), peak_bytes(command, folder)
            report = json.loads((folder / "out" / "report.json").read_text())
        repro = report["repro"] or {}
        print(
            f"{layers} layers, {layers * width**2 * 4 / 2**30:.2f} GiB of weights: {report['probes']} probes, "
            f"peak {job / 2**30:.2f} GiB = {job / own:.1f} times the script's own, "
            f"{repro.get('lines')} lines, verified: {repro.get('verified')}",
            flush=True,
        )


if __name__ == "__main__":
    main()
