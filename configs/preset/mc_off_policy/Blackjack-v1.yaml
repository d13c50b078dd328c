# @package _global_
defaults:
  - /preset/mc_control/Blackjack-v1
