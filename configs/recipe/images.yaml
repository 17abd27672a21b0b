# @package _global_
defaults:
  - override /generator: conv
  - override /critic: conv

train:
  minutes: 5
  steps: 30000
  batch_size: 64
  chroma_noise: 0.12

evaluation:
  count: 10
  score: patches
