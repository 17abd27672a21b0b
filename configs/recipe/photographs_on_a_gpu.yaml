# @package _global_
# Photographs from 32 pixels on, on a GPU.
defaults:
  - override /generator: style
  - override /critic: dino

generator: {width: 1.5}
critic: {blocks: 12, patches: 6, width: 128}

default_objective:
  epsilon: 0.05
  terms:
    maps: {_target_: wgan.objectives.MapDrift, weight: 1.0}
    score: {_target_: wgan.objectives.MapScore, weight: 3.0, critic_weight: 1.0}
    colours: {_target_: wgan.objectives.ColourDrift, weight: 0.1}

train:
  steps: 30000
  minutes: 2
  batch_size: auto  # 256 at 32 pixels, 128 at 128 and 96 at 256, as far as memory allows.
  precision: bfloat16
  ema: 0.05
  augment: [flip, translate]

optimizer:
  name: muon
  lr: 0.003
  critic_lr: 0.002
  betas: [0.5, 0.99]
  weight_decay: 0.0
  schedule: linear
  warmup: 100

evaluation:
  count: 10
  score: features
