# @package _global_
# On heavy-tailed recordings, the critic's score and features pull the changes' spread off.
objective:
  score_weight: 0.0
  feature_weight: 0.1

train:
  column_weight: 300.0
