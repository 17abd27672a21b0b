_target_: wgan.objectives.CriticDrift
epsilon: 0.05
feature_weight: 1.0
hidden_weight: 10.0
sample_weight: 0.0
sample_cost: sqeuclidean
sample_epsilon: 0.05
independent: false
