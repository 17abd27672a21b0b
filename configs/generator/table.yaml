_target_: wgan.models.TableGenerator
width: null
