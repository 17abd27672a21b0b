# @package _global_
defaults:
  - override /generator: grid
  - override /critic: grid

data:
  aligned: true

train:
  minutes: 2
  steps: 5000
  batch_size: auto
  ema: 0.3

# Muon's steps are all equally long, so it underrates rare jumps and smooths the fitted start.
optimizer:
  lr: 0.0001
  betas: [0.5, 0.999]

evaluation:
  count: 10
  score: patches
