# Later entries win. The data names a recipe, which chooses the networks and rates for its kind;
# the objective's `tuning` adapts them to itself. docs/options.md explains every option.
defaults:
  - _self_
  - data: ring
  - objective: critic_drift
  - generator: mlp
  - critic: mlp
  - recipe: points
  - optional tuning: null
  - optimizer: null
  - experiment: null

run: null
resume: false
trust: false
init: null
seed: 0
device: auto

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
