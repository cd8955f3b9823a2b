"""Captures of models whose tensors do not fit in one."""

import pytest

from tests.engine.scripts import replacing
from tests.engine.watching import manifest, watched

__all__ = ["watched"]

DEEP = """
import torchrepro_watch.capturing.packing

torchrepro_watch.capturing.packing.MAX_VALUE_BYTES = 2**21

class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(256, 256)

    def forward(self, x):
        return x + torch.nn.functional.dropout(torch.erf(self.linear(x) / 16), 0.1)

model = torch.nn.Sequential(*(Layer() for _ in range(24)))
fast = torch.compile(model, backend=backend)
fast(torch.randn(16, 256)).sum().backward()
model[17].linear.weight.data[3] *= 100  # Random weights of the same variance give no value as large.
fast(torch.randn(16, 256)).sum().backward()
"""
WRONG = {
    "value": "return args[0].erf() + (args[0].abs() > 2)",
    "gradient": "return args[0].erf() + (args[0] - args[0].detach()) * (args[0].abs() > 2)",
}


@pytest.mark.parametrize("aspect", WRONG)
def test_the_guilty_layer_is_packed_with_its_real_values(engine, watched, aspect):
    output = watched(replacing("torch.erf", WRONG[aspect]), DEEP, options=", every=1")
    [capture] = engine.captures() or [pytest.fail(output)]
    part, whole = manifest(capture)["finding"]["graphs"]
    kept = {value["name"]: bool(value["data"]) for value in part["calls"][-1]}
    assert (all(kept.values()), any("17_linear_weight" in name for name in kept)) == (True, True), kept
    assert len(part["steps"]) < len(whole["steps"]) / 3
    assert not all(value["data"] for value in whole["calls"][-1])
    report = engine.run(capture)
    assert (report.accuracy.aspect, report.repro.verified, report.repro.ops) == (aspect, True, 1)
