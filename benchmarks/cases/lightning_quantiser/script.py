"""A vector-quantised autoencoder for vibration snippets, trained with Lightning."""

import lightning as L
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Codebook(nn.Module):
    """A code and its use count share a row, so that one broadcast keeps the replicas in step."""

    def __init__(self, codes, dim):
        super().__init__()
        table = torch.cat([torch.randn(codes, dim) * 0.3, torch.zeros(codes, 1)], dim=1)
        self.register_buffer("vectors", table[:, :dim])
        self.register_buffer("uses", table[:, dim].view(torch.int32))

    def forward(self, z):
        distance = (z.detach()[:, None] - self.vectors).square().sum(-1)
        chosen = F.one_hot(distance.argmin(-1), len(self.vectors))
        quantised = chosen.float() @ self.vectors.clone()
        if self.training:
            self.uses.add_(chosen.sum(0).int())
        return z + (quantised - z).detach(), F.mse_loss(z, quantised)


class Autoencoder(L.LightningModule):
    def __init__(self, length=32, dim=6, codes=10, commitment=0.25, lr=3e-3):
        super().__init__()
        self.save_hyperparameters()
        self.encoder = nn.Sequential(nn.Linear(length, 24), nn.GELU(), nn.Linear(24, dim))
        self.codebook = Codebook(codes, dim)
        self.decoder = nn.Sequential(nn.Linear(dim, 24), nn.GELU(), nn.Linear(24, length))

    def forward(self, snippets):
        code, drift = self.codebook(self.encoder(snippets))
        return self.decoder(code), drift

    def training_step(self, batch, batch_idx):
        (snippets,) = batch
        rebuilt, drift = self(snippets)
        loss = F.mse_loss(rebuilt, snippets) + self.hparams.commitment * drift
        self.log("train_loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=self.hparams.lr)


class Vibrations(L.LightningDataModule):
    def setup(self, stage):
        pitch = torch.randint(1, 5, (64, 1))
        waves = torch.sin(pitch * torch.linspace(0, 6.28, 32)) + 0.1 * torch.randn(64, 32)
        self.snippets = TensorDataset(waves)

    def train_dataloader(self):
        return DataLoader(self.snippets, batch_size=16, shuffle=True)


def main():
    L.seed_everything(0)
    model = Autoencoder()
    model.forward = torch.compile(model.forward)
    trainer = L.Trainer(max_epochs=2, accelerator="cpu", logger=False, enable_checkpointing=False)
    trainer.fit(model, datamodule=Vibrations())
    print(f"loss {trainer.callback_metrics['train_loss']:.4f}, code uses {model.codebook.uses.tolist()}")


if __name__ == "__main__":
    main()
