_target_: wgan.models.UNetGenerator
width: 32
