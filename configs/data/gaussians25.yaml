_target_: wgan.data.Toy
recipe: points
name: gaussians25
standardise: true
