# @package _global_
defaults:
  - /preset/dqn/atari
