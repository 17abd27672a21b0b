# @package _global_
# With the critic's score, trees soon tell a saturated field's samples from real ones.
objective:
  score_weight: 0.0
  feature_weight: 0.1

train:
  column_weight: 300.0
