# @package _global_
defaults:
  - override /data: helix
  - override /objective: r1
  - override /generator: shallow
  - override /critic: spectral

run: runs/r1-${seed}

train:
  steps: 2000
