# @package _global_
train:
  batch_size: 32

optimizer:
  lr: 0.002
  critic_lr: 0.002
