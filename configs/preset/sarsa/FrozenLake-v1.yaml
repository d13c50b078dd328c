# @package _global_
defaults:
  - /preset/q_learning/FrozenLake-v1
