# @package _global_
defaults:
  - override /generator: mixture

train:
  steps: 1200
  batch_size: 128

evaluation:
  score: neighbours
