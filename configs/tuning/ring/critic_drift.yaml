# @package _global_
# Transport spreads the samples, and the critic's score clears the hole.
objective:
  epsilon: 0.2
  feature_weight: 0.0
  score_weight: 0.05
  hidden_weight: 0.0
  sample_weight: 1.0
  sample_epsilon: 0.002
  sample_annealing: 25.0
  sample_iterations: 8
  independent: true
