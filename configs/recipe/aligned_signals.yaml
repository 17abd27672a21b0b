# @package _global_
# Signals in which positions matter.
defaults:
  - override /generator: grid
  - override /critic: grid

data:
  aligned: true

default_objective:
  epsilon: 0.1
  terms:
    hidden: {_target_: wgan.objectives.PlaceDrift, weight: 1.0}
    score: {_target_: wgan.objectives.PlaceScore, weight: 0.2, critic_weight: 1.0}
    marginals: {_target_: wgan.objectives.Marginals, weight: 1.0}

train:
  steps: 5000
  minutes: 2
  batch_size: auto
  ema: 0.3

optimizer:
  name: adam  # Muon's equally long steps underrate rare jumps, and smooth the fitted start.
  lr: 0.0001
  critic_lr: 0.002
  betas: [0.5, 0.999]
  weight_decay: 0.0
  schedule: linear
  warmup: 50

evaluation:
  count: 10
  score: patches
