# @package _global_
# For data.past.
defaults:
  - override /generator: forecast
  - override /critic: grid

default_objective:
  terms:
    energy: {_target_: wgan.objectives.EnergyScore, weight: 1.0}

train:
  steps: 4000
  minutes: 2
  batch_size: 64
  ema: 0.1

optimizer:
  name: muon
  lr: 0.001
  critic_lr: 0.002
  betas: [0.9, 0.99]
  weight_decay: 0.1
  schedule: linear
  warmup: 20

evaluation:
  count: 20
