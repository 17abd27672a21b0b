# @package _global_
# Data in which positions matter gets aligned_signals instead.
defaults:
  - override /generator: texture
  - override /critic: grid

train:
  minutes: 2
  steps: 30000
  batch_size: auto
  ema: 0.02  # Weights from a longer stretch average to another level of faint noise.

optimizer:
  name: muon
  lr: 0.006
  critic_lr: 0.004
  warmup: 20

evaluation:
  count: 8
  score: texture
