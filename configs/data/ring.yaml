_target_: wgan.data.Toy
recipe: ring
name: ring
standardise: true
