# @package _global_
# Images.
defaults:
  - override /generator: sketch
  - override /critic: conv

default_objective:
  epsilon: 0.05
  independent: false
  class_gain: 3.0
  terms:
    features: {_target_: wgan.objectives.FeatureDivergence, weight: 1.0}
    hidden: {_target_: wgan.objectives.HiddenDrift, weight: 10.0}
    score: {_target_: wgan.objectives.ScoreGap, weight: 1.0}

train:
  steps: 30000
  minutes: 5
  batch_size: 64
  ema: 0.03
  augment: [auto]
  chroma_noise: 0.12

optimizer:
  name: muon
  lr: 0.003
  critic_lr: 0.002
  betas: [0.5, 0.99]
  weight_decay: 0.1
  schedule: linear
  warmup: 50

evaluation:
  count: 10
  score: patches
