_target_: wgan.objectives.Drift
epsilon: 0.05
cost: sqeuclidean
