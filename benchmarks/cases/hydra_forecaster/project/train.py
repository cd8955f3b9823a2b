"""Trains a river-level forecaster. Override settings on the command line: python train.py optimizer.lr=0.01"""

import logging

import hydra
import torch
import torch.nn.functional as F
from hydra.utils import instantiate
from omegaconf import DictConfig
from torch.utils.data import DataLoader

log = logging.getLogger(__name__)


@hydra.main(version_base="1.3", config_path="conf", config_name="config")
def main(cfg: DictConfig) -> None:
    torch.manual_seed(cfg.seed)
    loader = DataLoader(instantiate(cfg.data), batch_size=cfg.batch_size, shuffle=True)
    model = instantiate(cfg.model)
    optimizer = instantiate(cfg.optimizer, model.parameters())
    if cfg.compile:
        model = torch.compile(model)
    for epoch in range(cfg.epochs):
        for history, future in loader:
            loss = F.l1_loss(model(history), future)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        log.info("epoch %d: loss %.4f", epoch, loss.item())


if __name__ == "__main__":
    main()
