# @package _global_
defaults:
  - /preset/ddpg/mujoco
