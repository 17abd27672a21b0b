_target_: wgan.data.Toy
recipe: points
name: moons
standardise: true
