# @package _global_
# Data in which positions matter gets aligned_fields instead.
defaults:
  - override /generator: texture
  - override /critic: grid

train:
  minutes: 5
  steps: 8000
  batch_size: auto
  ema: 0.1

optimizer:
  name: muon
  lr: 0.004
  critic_lr: 0.002
  warmup: 20
  slow_after: 8000  # At the full rate, a small picture's samples get worse from about here on.

evaluation:
  count: 8
  score: texture
