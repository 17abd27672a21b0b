_target_: wgan.objectives.WganGp
critic_steps: 1
penalty: 10.0
centring: 0.001
