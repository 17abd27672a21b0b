_target_: wgan.models.PretrainedCritic
network: facebook/dinov2-small
resolution: null
features: 128
