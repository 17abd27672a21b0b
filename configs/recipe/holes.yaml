# @package _global_
# For data.gaps. Holes of many shapes take longer to learn than one kind of input.
defaults:
  - pairs

train:
  steps: 36000
