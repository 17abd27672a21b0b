# @package _global_
train:
  batch_size: 32

optimizer:
  lr: 0.003
  critic_lr: 0.003
  betas: [0.0, 0.99]
