# @package _global_
# The toy mixtures and curves.
defaults:
  - override /generator: mixture
  - override /critic: mlp

default_objective:
  # A plain distance resolves modes of any width, and few iterations drag no mass between them.
  epsilon: 0.2
  independent: true
  terms:
    features: {_target_: wgan.objectives.FeatureDivergence, weight: 0.1, critic_weight: 1.0}
    samples:
      {_target_: wgan.objectives.Drift, weight: 3.0, cost: euclidean, epsilon: 0.01, iterations: 30}

train:
  steps: 1200
  minutes: null
  batch_size: 128
  ema: 0.03

optimizer:
  name: adam
  lr: 0.002
  critic_lr: 0.0003
  betas: [0.5, 0.99]
  weight_decay: 0.0
  schedule: linear
  warmup: 50

evaluation:
  count: 20
  score: neighbours
