# @package _global_
# On heavy-tailed recordings, the critic's score and features pull the changes' spread off.
objective:
  score_weight: 0.0
  feature_weight: 0.1
  change_weight: 100.0  # The other terms calm the quiet stretches long before they learn the jumps.

train:
  column_weight: 300.0
