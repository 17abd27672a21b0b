# @package _global_
# For generators other than warp, which learn from their samples.
defaults:
  - override /generator: residual

train:
  steps: 2000
  batch_size: 256
  ema: 0.1

optimizer:
  name: muon
  lr: 0.001
  critic_lr: 0.001
  betas: [0.9, 0.99]

evaluation:
  count: 8
  score: neighbours
