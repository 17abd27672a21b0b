_target_: wgan.models.GridGenerator
components: 96
width: 32
hidden: 128
reach: 0.3
