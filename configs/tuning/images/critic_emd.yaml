# @package _global_
optimizer:
  critic_lr: 0.0001  # A faster critic wins outright, and the generator loses its gradient.
