# @package _global_
defaults:
  - /preset/sarsa/CliffWalking-v1
