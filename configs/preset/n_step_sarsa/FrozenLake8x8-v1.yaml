# @package _global_
defaults:
  - /preset/q_learning/FrozenLake8x8-v1
