# @package _global_
train:
  batch_size: 32

optimizer:
  lr: 0.0001
  betas: [0.0, 0.99]
