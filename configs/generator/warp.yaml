_target_: wgan.models.WarpGenerator
components: 48
width: 128
blocks: 3
normalise: true
