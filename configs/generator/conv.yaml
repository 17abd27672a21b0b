_target_: wgan.models.ConvGenerator
noise_size: 64
width: 64
hidden: 128
blocks: 0
normalise: false
depth: 4
