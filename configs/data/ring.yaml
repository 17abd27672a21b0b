_target_: wgan.data.Toy
recipe: points
name: ring
standardise: true
