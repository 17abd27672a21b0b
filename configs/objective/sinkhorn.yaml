_target_: wgan.objectives.Sinkhorn
epsilon: 0.05
cost: sqeuclidean
