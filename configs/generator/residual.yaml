_target_: wgan.models.ResidualGenerator
components: 1
width: 64
blocks: 3
reach: 1.0
extra_noise: 6
normalise: true
