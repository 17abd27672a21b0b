_target_: wgan.models.ConvGenerator
noise_size: 128
width: 256
hidden: 256
blocks: 1
normalise: true
depth: 0
