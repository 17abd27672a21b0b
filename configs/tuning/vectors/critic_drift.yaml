# @package _global_
objective:
  feature_weight: 0.0
  score_weight: 0.0
  hidden_weight: 0.0
  sample_weight: 1.0
  sample_epsilon: 0.01
  subsets: 8
  sample_iterations: 2

train:
  column_weight: 2.5
