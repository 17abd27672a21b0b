_target_: wgan.objectives.Emd
cost: sqeuclidean
