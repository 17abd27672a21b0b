_target_: wgan.models.DinoCritic
network: facebook/dinov2-small
blocks: 12
patches: 6
width: 128
