# @package _global_
defaults:
  - /preset/sarsa/CliffWalking-v1
  - _self_
algo:
  lr: 0.01
