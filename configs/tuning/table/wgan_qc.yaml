# @package _global_
# In few dimensions, the paper's gamma keeps a narrow generator from spreading.
objective:
  critic_steps: 3
  gamma: 0.003

optimizer:
  lr: 0.001
  betas: [0.0, 0.99]
