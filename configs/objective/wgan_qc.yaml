critic_steps: 1
gamma: 0.1
terms:
  wgan_qc: {_target_: wgan.objectives.WganQc, weight: 1.0}

tuning:
  points: &points  # In few dimensions, the paper's gamma keeps a narrow generator from spreading.
    objective: {critic_steps: 3, gamma: 0.003}
    optimizer: {lr: 0.001, betas: [0.0, 0.99]}
  ring: *points
  vectors: *points
  table: *points
  images:
    train: {batch_size: 32}
    optimizer: {name: soap, betas: [0.0, 0.99]}
