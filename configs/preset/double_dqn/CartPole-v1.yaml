# @package _global_
defaults:
  - /preset/dqn/CartPole-v1
