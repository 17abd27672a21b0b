# @package _global_
optimizer:
  lr: 0.00001
  betas: [0.0, 0.99]
