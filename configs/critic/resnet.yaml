_target_: wgan.models.ConvCritic
width: 32
features: 128
blocks: 1
