_target_: wgan.data.ArraySource
recipe: points
path: null
key: null
label: false
holdout: null
