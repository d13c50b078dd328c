# @package _global_
defaults:
  - /preset/mc_control/FrozenLake-v1
