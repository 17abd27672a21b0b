_target_: wgan.models.MlpGenerator
noise_size: 16
widths: [128, 128, 128]
