_target_: wgan.models.GridCritic
width: 32
