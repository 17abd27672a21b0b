critic_steps: 1
penalty: 10.0
centring: 0.001
terms:
  wgan_gp: {_target_: wgan.objectives.WganGp, weight: 1.0}

tuning:
  points: &points
    objective: {penalty: 1.0}
    optimizer: {lr: 0.001, betas: [0.0, 0.99]}
  ring: *points
  vectors: *points
  table: *points
  images:
    train: {batch_size: 32}
    optimizer: {name: soap, lr: 0.002, critic_lr: 0.004, betas: [0.0, 0.99]}
  fields:
    optimizer: &textures {lr: 0.002, critic_lr: 0.004, betas: [0.0, 0.99]}
  signals:
    objective: {penalty: 0.5}
    optimizer: *textures
  aligned_fields: &aligned
    optimizer: {lr: 0.00001, betas: [0.0, 0.99]}
  aligned_signals: *aligned
