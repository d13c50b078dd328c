# @package _global_
defaults:
  - /preset/ddpg/MountainCarContinuous-v0
