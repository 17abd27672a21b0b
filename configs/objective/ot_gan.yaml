_target_: wgan.objectives.OtGan
epsilon: 0.02
critic_every: 1
