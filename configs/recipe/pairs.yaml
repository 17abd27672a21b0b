# @package _global_
# For data.given.
defaults:
  - override /generator: unet
  - override /critic: grid

train:
  minutes: 2
  steps: 12000
  batch_size: auto
  ema: 0.1

optimizer:
  name: muon
  lr: 0.0006
  betas: [0.9, 0.99]
  weight_decay: 0.1  # Without it, the activations grow throughout a long run.
  warmup: 20

evaluation:
  count: 10
