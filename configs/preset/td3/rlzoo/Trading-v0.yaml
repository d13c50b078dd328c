# @package _global_
defaults:
  - /preset/ddpg/rlzoo/Trading-v0
