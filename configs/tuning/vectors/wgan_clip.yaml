# @package _global_
defaults:
  - /tuning/points/wgan_clip@_global_
