"""A strict export with a branch on data, keyword inputs, a dict of results and a buffer that it updates."""

import torch


class Gate(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = torch.nn.Linear(5, 5)
        self.register_buffer("level", torch.zeros(5))

    def forward(self, signal, *, gain):
        self.level.lerp_(signal.abs().mean(0), 0.3)
        out = torch.cond(signal.mean() > 0, lambda x: self.mix(x).tanh(), lambda x: -x, [signal])
        return {"out": out * gain, "level": self.level.clone()}


torch.manual_seed(9)
gate = torch.export.export(Gate(), (torch.randn(3, 5),), {"gain": torch.ones(())}, strict=True).module()
with torch.no_grad():
    for step in range(6):
        print(gate(torch.randn(3, 5), gain=torch.tensor(step / 2)))
