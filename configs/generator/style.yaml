_target_: wgan.models.StyleGenerator
width: 1.0
