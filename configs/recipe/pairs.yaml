# @package _global_
# For data.given.
defaults:
  - override /generator: unet
  - override /critic: grid

default_objective:
  # The energy score gives skill and spread. The other terms take the speckle out of single
  # members and narrow their spread, which the repulsion makes up for.
  terms:
    energy: {_target_: wgan.objectives.EnergyScore, weight: 1.0, repulsion: 1.04}
    hidden: {_target_: wgan.objectives.PlaceDrift, weight: 0.1}
    score: {_target_: wgan.objectives.PlaceScore, weight: 0.02, critic_weight: 1.0}
    octaves: {_target_: wgan.objectives.Octaves, weight: 3.0}

train:
  steps: 12000
  minutes: 2
  batch_size: auto
  ema: 0.1

optimizer:
  name: muon
  lr: 0.0006
  critic_lr: 0.002
  betas: [0.9, 0.99]
  weight_decay: 0.1  # Without it, the activations grow throughout a long run.
  schedule: linear
  warmup: 20

evaluation:
  count: 10
