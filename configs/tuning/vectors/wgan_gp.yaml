# @package _global_
defaults:
  - /tuning/points/wgan_gp@_global_
