# @package _global_
train:
  batch_size: 32

optimizer:
  name: soap
  lr: 0.002
  critic_lr: 0.004
  betas: [0.0, 0.99]
