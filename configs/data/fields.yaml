_target_: wgan.data.FieldSource
recipe: fields
path: null
key: null
label: false
condition: false
holdout: null
missing: null
