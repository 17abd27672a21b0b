_target_: wgan.models.GridCritic
width: 32
features: 128
