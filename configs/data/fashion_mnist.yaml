_target_: wgan.data.FashionMnist
recipe: images
path: null
label: false
size: null
url: null
