# @package _global_
defaults:
  - /preset/value_iteration/FrozenLake8x8-v1
