"""A Lightning module that denoises signals with 16 residual layers."""

import lightning
import torch
import torch.nn.functional as F
from settings import args, autocast, dtype, results
from torch import Tensor, nn
from torch.utils.data import DataLoader


class Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.up, self.down = nn.RMSNorm(width, 1e-5), nn.Linear(width, 2 * width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        value, gate = self.up(self.norm(x)).chunk(2, -1)
        return x + self.down(F.dropout(value * F.silu(gate), args.dropout, self.training))


class Denoiser(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layers = torch.compile(nn.Sequential(*(Layer(32) for _ in range(16)), nn.Softplus()).to(dtype))

    def training_step(self, batch: Tensor) -> Tensor:
        with autocast():
            restored = self.layers(batch)
        results.append(restored.detach())
        return F.smooth_l1_loss(restored.to(dtype), batch.abs())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=1e-3)


model = Denoiser()
quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
trainer = lightning.Trainer(accelerator="cpu", max_epochs=args.steps // 3 + 1, gradient_clip_val=1.0, **quiet)
trainer.fit(model, DataLoader(torch.randn(72, 32).to(dtype), batch_size=24))
