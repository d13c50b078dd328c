# @package _global_
defaults:
  - q_learning
  - _self_
algo:
  rule: double_q_learning
