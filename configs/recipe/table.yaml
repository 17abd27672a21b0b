# @package _global_
defaults:
  - override /generator: table

train:
  minutes: 2
  steps: 6000
  batch_size: 128
  ema: 0.15

optimizer:
  lr: 0.003
  critic_lr: 0.001
  weight_decay: 0.1

evaluation:
  count: 30
  patience: 5
  use: best
