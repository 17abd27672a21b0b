# @package _global_
train:
  column_weight: 300.0
