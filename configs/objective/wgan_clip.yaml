_target_: wgan.objectives.WganClip
critic_steps: 5
clip: 0.01
