terms:
  critic_emd: {_target_: wgan.objectives.CriticEmd, weight: 1.0}

tuning:
  images:  # A faster critic wins outright, and the generator loses its gradient.
    optimizer: {name: muon, lr: 0.003, critic_lr: 0.0007}
  vectors:
    optimizer: {critic_lr: 0.0003}
