# @package _global_
defaults:
  - /preset/mc_off_policy/FrozenLake-v1
