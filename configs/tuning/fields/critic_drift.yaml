# @package _global_
train:
  column_weight: 100.0
