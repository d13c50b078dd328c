# @package _global_
defaults:
  - /preset/ppo/Hopper-v5
