_target_: wgan.data.Toy
recipe: points
name: gaussians8
standardise: true
