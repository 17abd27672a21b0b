# @package _global_
# Vectors, for generators other than warp. They learn from their samples.
defaults:
  - override /generator: residual
  - override /critic: mlp

default_objective:
  epsilon: 0.01
  independent: false
  terms:
    samples: {_target_: wgan.objectives.Drift, weight: 1.0, subsets: 8, iterations: 2}
    marginals: {_target_: wgan.objectives.Marginals, weight: 2.5}

train:
  steps: 2000
  minutes: null
  batch_size: 256
  ema: 0.1

optimizer:
  name: muon
  lr: 0.001
  critic_lr: 0.001
  betas: [0.9, 0.99]
  weight_decay: 0.0
  schedule: linear
  warmup: 50

evaluation:
  count: 8
  score: neighbours
