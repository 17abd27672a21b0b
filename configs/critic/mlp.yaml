_target_: wgan.models.MlpCritic
widths: [128, 128]
features: 32
