_target_: wgan.models.MixtureGenerator
components: 128
width: 64
