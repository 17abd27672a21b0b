_target_: wgan.data.Toy
recipe: points
name: swiss_roll
standardise: true
