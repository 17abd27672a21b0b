# @package _global_
# Photographs from 32 pixels on, sized for minutes on a CPU.
defaults:
  - override /generator: style
  - override /critic: dino

generator: {width: 0.5}
critic: {blocks: 8, patches: 3, width: 64}

default_objective:
  epsilon: 0.05
  terms:
    maps: {_target_: wgan.objectives.MapDrift, weight: 1.0}
    score: {_target_: wgan.objectives.MapScore, weight: 3.0, critic_weight: 1.0}
    colours: {_target_: wgan.objectives.ColourDrift, weight: 0.1}

train:
  steps: 30000
  minutes: 10
  batch_size: 32
  ema: 0.05
  augment: [flip, translate]

optimizer:
  name: muon
  lr: 0.004
  critic_lr: 0.002
  betas: [0.3, 0.99]  # More momentum costs variety in so small a batch.
  weight_decay: 0.0
  schedule: linear
  warmup: 20

evaluation:
  count: 4
  score: features
