# @package _global_
# An exact plan with a plain distance resolves modes of any width.
objective:
  epsilon: 0.2
  feature_weight: 0.1
  score_weight: 0.0
  hidden_weight: 0.0
  sample_weight: 3.0
  sample_cost: euclidean
  sample_epsilon: 0.0
  independent: true

optimizer:
  critic_lr: 0.0003
