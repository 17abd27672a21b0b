# @package _global_
defaults:
  - /tuning/points/wgan_qc@_global_
