# Later entries win. A default run is this file, its data's, and the one in recipe/ that suits the
# data, which has the networks, terms, rates and budget. docs/options.md explains every option.
defaults:
  - _self_
  - data: ring
  - objective: critic_drift
  - generator: null
  - critic: null
  - recipe: null
  - optional tuning: null
  - optimizer: null
  - experiment: null

run: null
resume: false
trust: false
init: null
seed: 0
device: auto
generator: {}
critic: {}

train:
  steps: null
  minutes: null
  batch_size: 256
  chunk_size: null
  ema: 0.03
  augment: []
  chroma_noise: 0.0
  precision: float32
  compile: false
  deterministic: true
  solver_iterations: auto
  cuda_graph: auto

optimizer:
  name: adam
  lr: 0.002
  critic_lr: 0.002
  betas: [0.5, 0.99]
  eps: 1.0e-8
  weight_decay: 0.0
  schedule: linear
  warmup: 50
  slow_after: null

checkpoint:
  every: 500
  keep: 3

log:
  pictures: 24
  gallery: true

evaluation:
  count: 20
  patience: null
  use: auto
  score: sliced_w2

# These recipes' rates suit only their own terms. Another objective starts from the ones below,
# and its file's `tuning` may change them. Either way, the networks stay the recipe's.
objective:
  tuning:
    ring:
      train: {steps: 1500, batch_size: 128, ema: 0.03}
      optimizer: {lr: 0.001, schedule: linear}
    points:
      optimizer: {critic_lr: 0.002}
    vectors:
      train: {batch_size: 256}
      optimizer: {lr: 0.001, weight_decay: 0.0}
    images:
      train: {augment: []}
      optimizer: {name: adam, lr: 0.002, weight_decay: 0.0}
