_target_: wgan.data.Mnist
recipe: images
path: null
label: false
size: null
url: null
