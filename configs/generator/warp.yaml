_target_: wgan.models.WarpGenerator
components: 48
width: 128
blocks: 2
reach: 0.15
knots: 64
extra_noise: 0
