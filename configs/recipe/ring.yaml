# @package _global_
# The bare command, which shows both networks learning from nothing.
defaults:
  - override /generator: residual
  - override /critic: mlp

default_objective:
  # Transport spreads the samples, and the critic's score clears the hole.
  epsilon: 0.001
  terms:
    samples: {_target_: wgan.objectives.Drift, weight: 1.0, annealing: 40.0, iterations: 8}
    score: {_target_: wgan.objectives.ScoreGap, weight: 0.04}

train:
  steps: 1100
  minutes: null
  batch_size: 256
  ema: 0.015  # A longer average narrows the ring.

optimizer:
  name: muon
  lr: 0.003
  critic_lr: 0.001
  betas: [0.9, 0.99]
  weight_decay: 0.0
  schedule: cosine
  warmup: 50

evaluation:
  count: 10
  score: neighbours
