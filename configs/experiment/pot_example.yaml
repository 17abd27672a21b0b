# @package _global_
# The setting of plot_wass2_gan_torch.py in POT's gallery, at the 1,000 steps that it recommends.
defaults:
  - override /data: ring
  - override /objective: emd
  - override /generator: mlp

data:
  recipe: points
  standardise: false

generator:
  noise_size: 2
  widths: [200, 500]

train:
  steps: 1000
  batch_size: 500
  ema: 0.0

optimizer:
  name: rmsprop
  lr: 0.00019
  eps: 1.0e-5
  schedule: constant
  warmup: 0
