_target_: wgan.models.MapGenerator
width: 256
