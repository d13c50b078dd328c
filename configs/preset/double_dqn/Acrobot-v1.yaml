# @package _global_
defaults:
  - /preset/dqn/Acrobot-v1
