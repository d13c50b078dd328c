# @package _global_
defaults:
  - /preset/q_learning/Taxi-v4
