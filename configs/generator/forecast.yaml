_target_: wgan.models.ForecastGenerator
width: 64
blocks: 2
