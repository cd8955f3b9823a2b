from torch import nn


class Residual(nn.Module):
    def __init__(self, width, activation):
        super().__init__()
        self.layers = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), activation)

    def forward(self, x):
        return x + self.layers(x)


class Forecaster(nn.Module):
    def __init__(self, history, horizon, width, depth, activation):
        super().__init__()
        self.embed = nn.Linear(history, width)
        self.blocks = nn.ModuleList(Residual(width, activation) for _ in range(depth))
        self.head = nn.Linear(width, horizon)
        self.last_batch = "none"

    def forward(self, history):
        self.last_batch = f"{history.size(0):3d} windows of {history.size(1)} h"
        latest = history[:, -1:]
        x = self.embed(history - latest)
        for block in self.blocks:
            x = block(x)
        return latest + self.head(x)
