# @package _global_
# For the bare command, which shows both networks learning from nothing.
defaults:
  - override /generator: residual

train:
  steps: 1500
  batch_size: 128

optimizer:
  name: muon
  lr: 0.001
  critic_lr: 0.001
  betas: [0.9, 0.99]

evaluation:
  count: 10
  score: neighbours
