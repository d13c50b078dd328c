# @package _global_
defaults:
  - /preset/q_learning/Blackjack-v1
