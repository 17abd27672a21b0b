_target_: wgan.models.ConvCritic
width: 16
features: 128
blocks: 0
