# @package _global_
# Vectors.
defaults:
  - override /generator: warp
  - override /critic: mlp

default_objective:
  # No term reads the critic, which would learn the few rows before it learns their shape.
  terms:
    flow: {_target_: wgan.objectives.CoupledFlow, weight: 1.0}
    one_pass: {_target_: wgan.objectives.OnePass, weight: 1.0}

train:
  steps: 2000
  minutes: null
  batch_size: 768
  ema: 0.1

optimizer:
  name: muon
  lr: 0.004
  critic_lr: 0.001
  betas: [0.9, 0.99]
  weight_decay: 0.1
  schedule: linear
  warmup: 50

evaluation:
  count: 8
  score: neighbours
