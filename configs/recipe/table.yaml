# @package _global_
defaults:
  - override /generator: table

train:
  minutes: 2
  likelihood_weight: 1.0

evaluation:
  count: 30
  patience: 5
  use: best
