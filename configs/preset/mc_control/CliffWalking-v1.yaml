# @package _global_
defaults:
  - /preset/mc_control/FrozenLake-v1
  - _self_
algo:
  lr: 0.01
