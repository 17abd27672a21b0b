_target_: wgan.models.TextureGenerator
width: null
