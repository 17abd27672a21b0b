# @package _global_
objective:
  critic_steps: 3
  clip: 0.1

optimizer:
  lr: 0.001
  critic_lr: 0.001
  betas: [0.0, 0.99]
