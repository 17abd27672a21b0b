# @package _global_
defaults:
  - override /generator: conv
  - override /critic: conv

train:
  minutes: 5
  batch_size: 64

optimizer:
  name: soap
  lr: 0.003
  critic_lr: 0.005
  betas: [0.0, 0.99]

evaluation:
  count: 10
