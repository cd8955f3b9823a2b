defaults:
  - model: small
  - _self_

seed: 0
epochs: 2
batch_size: 32
compile: true

data:
  _target_: river.data.GaugeWindows
  hours: 110
  history: 24
  horizon: 6

optimizer:
  _target_: torch.optim.AdamW
  lr: 0.003
