epsilon: 0.2
terms:
  critic_sinkhorn: {_target_: wgan.objectives.CriticSinkhorn, weight: 1.0}

tuning:
  images:  # A faster critic wins outright, and the generator loses its gradient.
    optimizer: {name: muon, lr: 0.003, critic_lr: 0.0007}
