# @package _global_
# Signals that look alike everywhere.
defaults:
  - override /generator: texture
  - override /critic: grid

default_objective:
  epsilon: 0.1
  terms:
    hidden: {_target_: wgan.objectives.PlaceDrift, weight: 1.0}
    score: {_target_: wgan.objectives.PlaceScore, weight: 0.4, critic_weight: 1.0}
    marginals: {_target_: wgan.objectives.Marginals, weight: 1.0}
    changes: {_target_: wgan.objectives.Changes, weight: 4.0}

train:
  steps: 30000
  minutes: 2
  batch_size: auto
  ema: 0.02  # Weights from a longer stretch average to another level of faint noise.

optimizer:
  name: muon
  lr: 0.006
  critic_lr: 0.004
  betas: [0.5, 0.99]
  weight_decay: 0.0
  schedule: linear
  warmup: 20

evaluation:
  count: 8
  score: texture
