_target_: wgan.objectives.CriticSinkhorn
epsilon: 0.2
