# @package _global_
optimizer:
  critic_lr: 0.0003  # With a faster critic, the generator at times loses a cluster.
