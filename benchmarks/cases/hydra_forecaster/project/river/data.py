import torch
from torch.utils.data import Dataset


class GaugeWindows(Dataset):
    """Sliding windows over a tidal river gauge."""

    def __init__(self, hours, history, horizon):
        clock = torch.arange(hours)
        self.levels = 3 + torch.sin(clock * 0.506) + 0.02 * torch.randn(hours).cumsum(0)
        self.history, self.horizon = history, horizon

    def __len__(self):
        return len(self.levels) - self.history - self.horizon + 1

    def __getitem__(self, start):
        now = start + self.history
        return self.levels[start:now], self.levels[now : now + self.horizon]
