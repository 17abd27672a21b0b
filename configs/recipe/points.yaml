# @package _global_
defaults:
  - override /generator: mixture

train:
  steps: 2000
