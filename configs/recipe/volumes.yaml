# @package _global_
# For data.volume.
defaults:
  - override /generator: texture
  - override /critic: grid

default_objective:
  epsilon: 0.1
  terms:
    hidden: {_target_: wgan.objectives.PlaceDrift, weight: 1.0}
    score: {_target_: wgan.objectives.PlaceScore, weight: 0.2, critic_weight: 1.0}
    marginals: {_target_: wgan.objectives.Marginals, weight: 1.0}
    borders: {_target_: wgan.objectives.Borders, weight: 0.2}

train:
  steps: 8000
  minutes: 5
  batch_size: auto
  ema: 0.1

optimizer:
  name: muon
  lr: 0.004
  critic_lr: 0.002
  betas: [0.5, 0.99]
  weight_decay: 0.0
  schedule: linear
  warmup: 20
  slow_after: 8000  # At the full rate, a small picture's samples get worse from about here on.

evaluation:
  count: 8
  score: texture
