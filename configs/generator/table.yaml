_target_: wgan.models.TableGenerator
width: 128
