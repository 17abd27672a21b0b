_target_: wgan.models.ConvCritic
width: null
features: 128
blocks: 0
