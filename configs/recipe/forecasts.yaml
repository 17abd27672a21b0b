# @package _global_
# For data.past.
defaults:
  - override /generator: forecast
  - override /critic: grid

train:
  minutes: 2
  steps: 4000
  batch_size: 64
  ema: 0.1

optimizer:
  name: muon
  lr: 0.001
  betas: [0.9, 0.99]
  weight_decay: 0.1
  warmup: 20

evaluation:
  count: 20
