# @package _global_
train:
  batch_size: 32

objective:
  critic_steps: 1
  clip: 0.05

optimizer:
  critic_lr: 0.001
  betas: [0.0, 0.99]
