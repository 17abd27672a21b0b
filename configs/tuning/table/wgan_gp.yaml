# @package _global_
objective:
  penalty: 1.0

optimizer:
  lr: 0.001
  betas: [0.0, 0.99]
