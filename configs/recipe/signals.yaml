# @package _global_
defaults:
  - override /generator: grid
  - override /critic: grid

train:
  minutes: 2
  batch_size: 128
  ema: 0.2

optimizer:
  name: muon
  lr: 0.0002
  critic_lr: 0.001
  betas: [0.9, 0.99]

evaluation:
  count: 10
  score: patches
