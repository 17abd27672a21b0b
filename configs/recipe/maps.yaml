# @package _global_
# For data.source.
defaults:
  - override /generator: map
  - override /critic: mlp

default_objective:
  terms:
    samples: {_target_: wgan.objectives.Drift, weight: 1.0, epsilon: 0.01, iterations: 20}

train:
  steps: 4000
  minutes: null
  batch_size: 256
  ema: 0.1

optimizer:
  name: adamw
  lr: 0.01
  critic_lr: 0.001
  betas: [0.9, 0.99]
  weight_decay: 0.1  # It draws the map back towards the linear one.
  schedule: linear
  warmup: 20

evaluation:
  count: 20
