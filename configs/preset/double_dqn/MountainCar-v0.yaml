# @package _global_
defaults:
  - /preset/dqn/MountainCar-v0
