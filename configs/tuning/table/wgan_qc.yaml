# @package _global_
optimizer:
  lr: 0.001
  betas: [0.0, 0.99]
