# @package _global_
defaults:
  - /preset/ddpg/Pendulum-v1
