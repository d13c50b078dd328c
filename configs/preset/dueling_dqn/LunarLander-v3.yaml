# @package _global_
defaults:
  - /preset/dqn/LunarLander-v3
