# @package _global_
objective:
  epsilon: 0.1
  score_weight: 0.0
  hidden_weight: 0.0
  sample_weight: 10.0
  independent: true

train:
  likelihood_weight: 1.0
