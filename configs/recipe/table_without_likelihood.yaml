# @package _global_
# Tables, for generators other than table. They learn from their samples.
defaults:
  - override /generator: mlp
  - override /critic: mlp

default_objective:
  epsilon: 0.1
  independent: true
  transport_every: auto
  terms:
    features: {_target_: wgan.objectives.FeatureDivergence, weight: 1.0}
    samples: {_target_: wgan.objectives.Drift, weight: 10.0, epsilon: 0.05}
    likelihood: {_target_: wgan.objectives.Likelihood, weight: 1.0}  # Only if the generator has one.

train:
  steps: 6000
  minutes: 2
  batch_size: 128
  ema: 0.15

optimizer:
  name: adam
  lr: 0.003
  critic_lr: 0.001
  betas: [0.5, 0.99]
  weight_decay: 0.1
  schedule: linear
  warmup: 50

evaluation:
  count: 30
  patience: 5
  use: best
