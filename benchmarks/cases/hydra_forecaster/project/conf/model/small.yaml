_target_: river.model.Forecaster
history: ${data.history}
horizon: ${data.horizon}
width: 16
depth: 2
activation:
  _target_: torch.nn.SiLU
