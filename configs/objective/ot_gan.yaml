epsilon: 0.02
critic_every: 1
terms:
  ot_gan: {_target_: wgan.objectives.OtGan, weight: 1.0}

tuning:
  images:  # A faster critic wins outright, and the generator loses its gradient.
    optimizer: {name: muon, lr: 0.003, critic_lr: 0.0007}
    train: {batch_size: 32}
