_target_: wgan.objectives.WganQc
critic_steps: 1
gamma: 0.1
