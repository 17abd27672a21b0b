critic_steps: 5
clip: 0.01
terms:
  wgan_clip: {_target_: wgan.objectives.WganClip, weight: 1.0}

tuning:
  points: &points
    objective: {critic_steps: 3, clip: 0.1}
    optimizer: {lr: 0.001, critic_lr: 0.001, betas: [0.0, 0.99]}
  ring: *points
  vectors: *points
  table: *points
  images:
    objective: {critic_steps: 1, clip: 0.05}
    train: {batch_size: 32}
    optimizer: {critic_lr: 0.001, betas: [0.0, 0.99]}
